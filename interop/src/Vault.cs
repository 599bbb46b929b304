// A scene for benchmarks/playtest.py: a corridor with strips of lava, and bugs that can be planted.
using System;
using Unity.MLAgents;
using Unity.MLAgents.Actuators;
using Unity.MLAgents.Sensors;
using UnityEngine;
using Random = UnityEngine.Random;

class VaultAgent : Agent
{
    const int Length = 40, HalfWidth = 3, Strip = 6;
    static readonly int[] StepX = { 0, 1, -1, 0, 0 }, StepZ = { 0, 0, 0, 1, -1 };
    bool hasBugs, hasGem;
    int x, z, furthest, stunned;
    float height, fall, heading;
    string leverTarget = null;

    /// Each decision chooses a move, and whether to use what is at hand.
    public static void Spawn(bool bugs) =>
        Scenes.Spawn<VaultAgent>("Vault", 7, ActionSpec.MakeDiscrete(5, 2), a => { a.MaxStep = 250; a.hasBugs = bugs; });

    /// Where a strip of lava can be crossed.
    static int Bridge(int strip) => strip % 2 == 0 ? -1 : 1;

    public override void OnEpisodeBegin()
    {
        x = furthest = Random.Range(0, 3);
        z = Random.Range(-HalfWidth, HalfWidth + 1);
        height = fall = heading = stunned = 0;
        hasGem = false;
    }

    public override void CollectObservations(VectorSensor sensor)
    {
        sensor.AddObservation(new Vector3(x / 10f, height, z / 3f));
        sensor.AddObservation((Strip - x % Strip) / 3f);
        sensor.AddObservation((Bridge(x / Strip + 1) - z) / 2f);
        sensor.AddObservation(heading);
        sensor.AddObservation(StepCount / 250f);
    }

    public override void OnActionReceived(ActionBuffers actions)
    {
        int move = actions.DiscreteActions[0];
        bool uses = actions.DiscreteActions[1] == 1;
        AddReward(uses ? -0.02f : -0.005f);
        if (fall > 0) height -= fall += 0.2f;
        if (fall > 0 || stunned-- > 0 || (hasBugs && x == 21 && z == -HalfWidth)) return;

        x = Math.Max(x + StepX[move], 0);
        z = Mathf.Clamp(z + StepZ[move], -HalfWidth, HalfWidth);
        AddReward(0.1f * Math.Max(x - furthest, 0));
        furthest = Math.Max(x, furthest);
        if (uses && x == 3 && z == HalfWidth) stunned = 20;
        if (uses && x == 15 && z == HalfWidth && (hasBugs || !hasGem))
        {
            hasGem = true;
            AddReward(1f);
        }
        if (hasBugs) GoWrong(uses);
        bool hasBurnt = x > 0 && x % Strip == 0 && Math.Abs(z - Bridge(x / Strip)) > 1;
        if (!hasBurnt && x < Length) return;
        AddReward(hasBurnt ? -0.5f : 2f);
        EndEpisode();
    }

    void GoWrong(bool uses)
    {
        if (x == 27 && z == HalfWidth) fall = 0.2f;
        if (x == 9 && z == -HalfWidth && uses) heading = float.NaN;
        if (x == 33 && z == -HalfWidth) Debug.LogError("The alcove has no spawn point");
        if (x == 39 && z == HalfWidth && uses) Environment.Exit(134);
        if (x == 38 && z == -HalfWidth && uses) Debug.Log(leverTarget.Length);
    }
}
