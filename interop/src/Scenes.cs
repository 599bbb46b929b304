// Small learnable scenes, written against the public ML-Agents API. README.md describes them.
using System;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using Unity.MLAgents;
using Unity.MLAgents.Actuators;
using Unity.MLAgents.Policies;
using Unity.MLAgents.Sensors;
using UnityEngine;
using Bitmap = StandIns.Bitmap;
using Random = UnityEngine.Random;

static class Scenes
{
    public static readonly Dictionary<string, Action<int>> All = new Dictionary<string, Action<int>>
    {
        { "reach", n => Repeat(n, i => ReachAgent.Spawn()) },
        { "starter", n => Repeat(n, i => Starter.Spawn()) },
        { "masks", n => Repeat(n, MaskAgent.Spawn) },
        { "vault", n => Repeat(n, i => VaultAgent.Spawn(bugs: false)) },
        { "vault-bugs", n => Repeat(n, i => VaultAgent.Spawn(bugs: true)) },
        { "teams", n => Repeat((n + Arena.TeamSize - 1) / Arena.TeamSize, i => new GameObject("Arena").AddComponent<Arena>()) },
        { "visual", n => Repeat(n, i => VisualAgent.Spawn(20, 20)) },
        { "oddgrid", n => Repeat(n, i => VisualAgent.Spawn(28, 20)) },
        { "late", n =>
            {
                Repeat(n, i => ReachAgent.Spawn());
                new GameObject("Spawner").AddComponent<LateSpawner>().Count = n;
            }
        },
    };

    public static void Repeat(int count, Action<int> action)
    {
        for (int i = 0; i < count; i++) action(i);
    }

    /// Builds an agent while its object is inactive, as a prefab is, and then activates it.
    /// A period of 0 leaves out the DecisionRequester.
    public static T Spawn<T>(string behavior, int observations, ActionSpec actions, Action<T> configure,
        int period = 1, int offset = 0) where T : Agent
    {
        var body = new GameObject(behavior);
        body.SetActive(false);
        var parameters = body.AddComponent<BehaviorParameters>();
        parameters.BehaviorName = behavior;
        parameters.BrainParameters.VectorObservationSize = observations;
        parameters.BrainParameters.ActionSpec = actions;
        var agent = body.AddComponent<T>();
        if (period > 0)
        {
            var requester = body.AddComponent<DecisionRequester>();
            requester.DecisionPeriod = period;
            requester.DecisionStep = offset;
        }
        configure(agent);
        body.SetActive(true);
        AnalyticsLog.Describe(behavior, agent, actions);
        return agent;
    }

    public static void Stat(string key, float value, StatAggregationMethod method = StatAggregationMethod.Average) =>
        Academy.Instance.StatsRecorder.Add(key, value, method);
}

/// Walk to a goal one unit away. Progress is paid as it is made, and arriving brings the total to 2.
class ReachAgent : Agent
{
    Vector2 toGoal;
    float radius;

    public static void Spawn() => Scenes.Spawn<ReachAgent>("Reach", 3, ActionSpec.MakeContinuous(2), a => a.MaxStep = 40);

    public override void OnEpisodeBegin()
    {
        radius = Academy.Instance.EnvironmentParameters.GetWithDefault("goal_radius", 0.15f);
        float angle = Random.Range(0f, 2 * Mathf.PI);
        toGoal = new Vector2(Mathf.Cos(angle), Mathf.Sin(angle));
        Scenes.Stat("Reach/GoalRadius", radius, StatAggregationMethod.MostRecent);
    }

    public override void CollectObservations(VectorSensor sensor)
    {
        sensor.AddObservation(toGoal);
        sensor.AddObservation(radius);
    }

    public override void OnActionReceived(ActionBuffers actions)
    {
        var push = actions.ContinuousActions;
        float before = toGoal.magnitude;
        toGoal -= 0.1f * new Vector2(Mathf.Clamp(push[0], -1f, 1f), Mathf.Clamp(push[1], -1f, 1f));
        AddReward(before - toGoal.magnitude);
        bool arrived = toGoal.magnitude < radius;
        if (arrived || StepCount >= MaxStep) Scenes.Stat("Reach/FinalDistance", toGoal.magnitude);
        if (!arrived) return;
        AddReward(1f + toGoal.magnitude);
        Scenes.Stat("Reach/Goals", 1f, StatAggregationMethod.Sum);
        EndEpisode();
    }
}

/// Repeat a cue on each of two branches, ten times. One wrong answer on each branch is masked.
class MaskAgent : Agent
{
    static readonly int[] Sizes = { 4, 3 };
    readonly int[] cue = new int[2], masked = new int[2];
    bool onDemand, asked;
    int answers, wait;

    /// In turn: period 5, period 5 with an offset of 1 to 4, and on demand every 1 to 7 steps.
    public static void Spawn(int index) =>
        Scenes.Spawn<MaskAgent>("Masks", Sizes.Sum(), ActionSpec.MakeDiscrete(Sizes), a => a.onDemand = index % 3 == 2,
            period: index % 3 == 2 ? 0 : 5, offset: index % 3 == 1 ? 1 + index / 3 % 4 : 0);

    void FixedUpdate()
    {
        if (!onDemand || --wait > 0) return;
        wait = Random.Range(1, 8);
        RequestDecision();
    }

    void Deal()
    {
        asked = false;
        for (int b = 0; b < 2; b++)
        {
            cue[b] = Random.Range(0, Sizes[b]);
            masked[b] = (cue[b] + Random.Range(1, Sizes[b])) % Sizes[b];
        }
    }

    public override void OnEpisodeBegin()
    {
        answers = 0;
        Deal();
    }

    public override void CollectObservations(VectorSensor sensor)
    {
        for (int b = 0; b < 2; b++) sensor.AddOneHotObservation(cue[b], Sizes[b]);
    }

    public override void WriteDiscreteActionMask(IDiscreteActionMask mask)
    {
        asked = true;
        for (int b = 0; b < 2; b++) mask.SetActionEnabled(b, masked[b], false);
    }

    public override void OnActionReceived(ActionBuffers actions)
    {
        if (!asked) return;  // an action repeated between decisions
        for (int b = 0; b < 2; b++)
        {
            int answer = actions.DiscreteActions[b];
            AddReward(answer == cue[b] ? 0.05f : answer == masked[b] ? -1f : 0f);
            Scenes.Stat("Masks/Violations", answer == masked[b] ? 1f : 0f, StatAggregationMethod.Sum);
        }
        Deal();
        if (++answers == 10) EndEpisode();
    }
}

/// Repeat a cue. Each right answer is a point for the team.
class TeamAgent : Agent
{
    public Arena Arena;
    public int Team;
    int cue;

    public override void OnEpisodeBegin() => cue = Random.Range(0, 3);

    public override void CollectObservations(VectorSensor sensor)
    {
        sensor.AddOneHotObservation(cue, 3);
        sensor.AddObservation(Arena.Round / (float)Arena.Rounds);
        sensor.AddObservation((Arena.Points[Team] - Arena.Points[1 - Team]) / 10f);
    }

    public override void OnActionReceived(ActionBuffers actions)
    {
        bool right = actions.DiscreteActions[0] == cue;
        Scenes.Stat("Teams/Accuracy" + Team, right ? 1f : 0f);
        if (right) Arena.Points[Team]++;
        // The last reward is left to say who won, since self-play reads its sign.
        if (right && Arena.Round < Arena.Rounds - 1) AddReward(0.1f);
        cue = Random.Range(0, 3);
    }
}

/// Three against three for ten rounds. Each team loses one member after 3 to 7 rounds.
[DefaultExecutionOrder(100)]  // after the Academy's step
class Arena : MonoBehaviour
{
    public const int TeamSize = 3, Rounds = 10;
    public readonly int[] Points = new int[2];
    public int Round;

    readonly SimpleMultiAgentGroup[] groups = { new SimpleMultiAgentGroup(), new SimpleMultiAgentGroup() };
    readonly List<TeamAgent> members = new List<TeamAgent>();
    int lossRound;
    bool interrupted;

    void Awake()
    {
        Scenes.Repeat(2 * TeamSize, i => members.Add(Scenes.Spawn<TeamAgent>("Teams", 5, ActionSpec.MakeDiscrete(3), a =>
        {
            a.Arena = this;
            a.Team = a.GetComponent<BehaviorParameters>().TeamId = i / TeamSize;
        })));
        Academy.Instance.OnEnvironmentReset += () =>
        {
            interrupted = Academy.Instance.TotalStepCount > 0;
            Begin();
        };
    }

    void Begin()
    {
        Round = Points[0] = Points[1] = 0;
        lossRound = Random.Range(3, 8);
        foreach (var member in members)
        {
            member.gameObject.SetActive(true);
            groups[member.Team].RegisterAgent(member);
        }
    }

    void FixedUpdate()
    {
        if (interrupted)  // the trainer reset the scene in this step, so nobody decided anything
        {
            interrupted = false;
            Points[0] = Points[1] = 0;
            return;
        }
        if (++Round == lossRound)
            for (int team = 0; team < 2; team++)
                members[team * TeamSize + Random.Range(0, TeamSize)].gameObject.SetActive(false);
        if (Round < Rounds) return;
        for (int team = 0; team < 2; team++)
        {
            int result = Math.Sign(Points[team] - Points[1 - team]);
            groups[team].AddGroupReward(result);
            if (result == 0) groups[team].GroupEpisodeInterrupted();
            else groups[team].EndGroupEpisode();
        }
        Begin();
    }
}

/// The real OneHotGridSensor. With no physics to fill it, the scene reports the objects itself.
class GridComponent : SensorComponent
{
    static readonly string[] Tags = { "q0", "q1", "q2", "q3", "marker" };
    static readonly GameObject[] Things = Tags.Select(tag => new GameObject(tag) { tag = tag }).ToArray();
    static readonly MethodInfo Detect =
        typeof(GridSensorBase).GetMethod("ProcessDetectedObject", BindingFlags.Instance | BindingFlags.NonPublic);

    public Vector3Int Size;
    OneHotGridSensor sensor;

    public override ISensor[] CreateSensors()
    {
        sensor = new OneHotGridSensor("e_grid_png", Vector3.one, Size, Tags, SensorCompressionType.PNG);
        return new ISensor[] { sensor };
    }

    public void Put(int channel, int cell) => Detect.Invoke(sensor, new object[] { Things[channel], cell });
}

/// Name the quadrant that holds a red square, and the sign of the flagged entity, five times.
class VisualAgent : Agent
{
    const int Width = 28, Height = 20, Square = 6;
    readonly RenderTexture screen = new RenderTexture(Width, Height, 0);
    readonly List<float[]> entities = new List<float[]>();
    int quadrant, sign, answers;

    public static void Spawn(int gridX, int gridZ) =>
        Scenes.Spawn<VisualAgent>("Visual", 0, ActionSpec.MakeDiscrete(4, 2), a =>
        {
            // Added out of order on purpose: the Agent sorts its sensors by name.
            var buffer = a.gameObject.AddComponent<BufferSensorComponent>();
            buffer.SensorName = "f_entities";
            buffer.MaxNumObservables = 4;
            buffer.ObservableSize = 3;
            a.gameObject.AddComponent<GridComponent>().Size = new Vector3Int(gridX, 1, gridZ);
            a.Watch("b_rgb_raw").CompressionType = SensorCompressionType.None;
            a.Watch("a_rgb_png");
            a.Watch("c_stacked_png").ObservationStacks = 2;
            a.Watch("d_gray_png").Grayscale = true;
        });

    RenderTextureSensorComponent Watch(string name)
    {
        var sensor = gameObject.AddComponent<RenderTextureSensorComponent>();
        sensor.SensorName = name;
        sensor.RenderTexture = screen;
        return sensor;
    }

    void Deal()
    {
        quadrant = Random.Range(0, 4);
        sign = Random.Range(0, 2);

        var bitmap = Bitmap.Of(screen);
        Action<int, int, Color> paint = (row, column, color) => bitmap.Set((Height - 1 - row) * Width + column, color);
        Array.Clear(bitmap.Rgb, 0, bitmap.Rgb.Length);
        int top = quadrant / 2 * Height / 2 + Random.Range(1, Height / 2 - Square);
        int left = quadrant % 2 * Width / 2 + Random.Range(1, Width / 2 - Square);
        for (int i = 0; i < Square * Square; i++) paint(top + i / Square, left + i % Square, Color.red);
        paint(0, 0, Color.blue);
        paint(0, Width - 1, Color.green);

        entities.Clear();
        int count = Random.Range(1, 5), flagged = Random.Range(0, count);
        for (int i = 0; i < count; i++)
            entities.Add(new[] { 1f, i == flagged ? 1f : 0f, 2f * (i == flagged ? sign : Random.Range(0, 2)) - 1f });
    }

    public override void OnEpisodeBegin()
    {
        answers = 0;
        Deal();
    }

    public override void CollectObservations(VectorSensor unused)
    {
        entities.ForEach(GetComponent<BufferSensorComponent>().AppendObservation);
        var grid = GetComponent<GridComponent>();
        grid.Put(4, 1);
        grid.Put(quadrant, 5 * grid.Size.x + 7);
    }

    public override void OnActionReceived(ActionBuffers actions)
    {
        if (actions.DiscreteActions[0] == quadrant) AddReward(0.1f);
        if (actions.DiscreteActions[1] == sign) AddReward(0.1f);
        Deal();
        if (++answers == 5) EndEpisode();
    }
}

/// Hybrid actions and stacked vectors: repeat a number and its sign, on every other step.
class LateAgent : Agent
{
    float number;

    public static void Spawn() => Scenes.Spawn<LateAgent>("Late", 1, new ActionSpec(1, new[] { 2 }), a =>
    {
        a.MaxStep = 20;
        a.GetComponent<BehaviorParameters>().BrainParameters.NumStackedVectorObservations = 3;
        a.GetComponent<DecisionRequester>().TakeActionsBetweenDecisions = false;
    }, period: 2, offset: 1);

    public override void OnEpisodeBegin() => number = Random.Range(-1f, 1f);
    public override void CollectObservations(VectorSensor sensor) => sensor.AddObservation(number);

    public override void OnActionReceived(ActionBuffers actions)
    {
        AddReward(0.05f * (1f - Mathf.Abs(actions.ContinuousActions[0] - number)));
        if (actions.DiscreteActions[0] == (number > 0 ? 1 : 0)) AddReward(0.05f);
        number = Random.Range(-1f, 1f);
    }
}

[DefaultExecutionOrder(100)]
class LateSpawner : MonoBehaviour
{
    public int Count;

    void FixedUpdate()
    {
        if (Academy.Instance.TotalStepCount == 200) Scenes.Repeat(Count, i => LateAgent.Spawn());
    }
}
