// The scene that examples/unity/README.md describes, with the values of its table.
using System.Linq;
using Unity.MLAgents;
using Unity.MLAgents.Actuators;
using UnityEngine;

static class Starter
{
    public static void Spawn()
    {
        var actions = new ActionSpec(Value("Continuous Actions"),
            Enumerable.Repeat(Value("Branch 0 Size"), Value("Discrete Branches")).ToArray());
        Scenes.Spawn<CoinAgent>(Field("Behavior Name"), Value("Space Size"), actions, agent =>
        {
            agent.coin = new GameObject("Coin").transform;
            agent.lava = new GameObject("Lava").transform;
            agent.MaxStep = Value("Max Step");
            agent.GetComponent<DecisionRequester>().TakeActionsBetweenDecisions =
                Field("Take Actions Between Decisions") != "off";
        }, period: Value("Decision Period"));
    }

    static int Value(string name) => int.Parse(Field(name));

    static string Field(string name)
    {
        using (var steps = new System.IO.StreamReader(typeof(Starter).Assembly.GetManifestResourceStream("README.md")))
            return steps.ReadToEnd().Split('\n').Single(row => row.Contains("| " + name + " |")).Split('`')[1];
    }
}
