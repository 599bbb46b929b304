using Unity.MLAgents;
using Unity.MLAgents.Actuators;
using Unity.MLAgents.Sensors;
using UnityEngine;

/// Walks over a square floor, one tile at a time, to reach a coin without stepping in the lava.
public class CoinAgent : Agent
{
    public Transform coin;
    public Transform lava;

    const int Edge = 4;  // tiles run from -4 to 4
    static readonly Vector3[] Moves = { Vector3.forward, Vector3.back, Vector3.left, Vector3.right };

    // Local positions, so that copies of the arena can stand anywhere in the scene.
    Vector3 Position => transform.localPosition;

    public override void OnEpisodeBegin()
    {
        // A new layout each time, or the agent would learn one route by heart.
        transform.localPosition = RandomTile();
        do coin.localPosition = RandomTile(); while (coin.localPosition == Position);
        do lava.localPosition = RandomTile();
        while (lava.localPosition == Position || lava.localPosition == coin.localPosition);
    }

    // What the next move depends on, as seen from the agent, and scaled to between -1 and 1.
    public override void CollectObservations(VectorSensor sensor)
    {
        var toCoin = (coin.localPosition - Position) / (2 * Edge);
        sensor.AddObservation(toCoin.x);
        sensor.AddObservation(toCoin.z);
        // "Is there lava that way?" is learned much sooner than the lava's coordinates would be.
        foreach (var move in Moves) sensor.AddObservation(Position + move == lava.localPosition);
    }

    // Mask what is impossible. What is merely unwise, such as the lava, is left to be learned.
    public override void WriteDiscreteActionMask(IDiscreteActionMask mask)
    {
        for (int move = 0; move < Moves.Length; move++)
            mask.SetActionEnabled(0, move, IsOnFloor(Position + Moves[move]));
    }

    // Reward the result, not the way to it. A small cost for each move makes the agent hurry.
    // A whole episode of those costs less than the lava, or giving up would pay.
    public override void OnActionReceived(ActionBuffers actions)
    {
        transform.localPosition += Moves[actions.DiscreteActions[0]];
        AddReward(-0.01f);
        if (Position == coin.localPosition) Finish(1f);
        else if (Position == lava.localPosition) Finish(-1f);
    }

    // Plays when there is no trainer and no model, so that you can check the scene first.
    public override void Heuristic(in ActionBuffers actionsOut)
    {
        var actions = actionsOut.DiscreteActions;
        for (int move = 0; move < Moves.Length; move++)
            if (Vector3.Dot(Moves[move], coin.localPosition - Position) > 0) actions[0] = move;
    }

    void Finish(float reward)
    {
        AddReward(reward);
        // A statistic gets a chart of its own, and keeps its meaning when you change the rewards.
        Academy.Instance.StatsRecorder.Add("Coins/Fell in lava", reward < 0 ? 1 : 0);
        EndEpisode();
    }

    static bool IsOnFloor(Vector3 tile) => Mathf.Abs(tile.x) <= Edge && Mathf.Abs(tile.z) <= Edge;

    static Vector3 RandomTile() =>
        new Vector3(Random.Range(-Edge, Edge + 1), 0.5f, Random.Range(-Edge, Edge + 1));
}
