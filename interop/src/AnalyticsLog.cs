// Logs, as JSON, the analytics events that an Editor would make. A player builds the trainer's two
// and then drops them, and it ignores a message that it cannot parse, so its silence proves nothing.
// All parsing and converting here is done by ML-Agents' own internal classes.
using System;
using System.Collections;
using System.Collections.Generic;
using System.Linq;
using System.Reflection;
using Google.Protobuf;
using Unity.MLAgents;
using Unity.MLAgents.Actuators;
using Unity.MLAgents.SideChannels;
using UnityEngine;

class AnalyticsLog : SideChannel
{
    const BindingFlags All = BindingFlags.Static | BindingFlags.Instance | BindingFlags.Public | BindingFlags.NonPublic;
    static HashSet<string> described;
    SideChannel real;

    /// Takes the real channel's place, and passes each message on to it.
    public static void Start()
    {
        var channels = (IDictionary)typeof(SideChannelManager).GetField("s_RegisteredChannels", All).GetValue(null);
        var real = channels.Values.Cast<SideChannel>().Single(c => c.GetType().Name == "TrainingAnalyticsSideChannel");
        channels[real.ChannelId] = new AnalyticsLog { real = real, ChannelId = real.ChannelId };
        described = new HashSet<string>();
    }

    public static void Describe(string behavior, Agent agent, ActionSpec actions)
    {
        if (described == null || !described.Add(behavior)) return;
        object sensors = typeof(Agent).GetField("sensors", All).GetValue(agent);
        Log(Call("Analytics.TrainingAnalytics", "GetEventForRemotePolicy", behavior, sensors, actions, new IActuator[0]));
    }

    protected override void OnMessageReceived(IncomingMessage message)
    {
        byte[] bytes = message.GetRawBytes();
        typeof(SideChannel).GetMethod("ProcessMessage", All).Invoke(real, new object[] { bytes });
        var any = Google.Protobuf.WellKnownTypes.Any.Parser.ParseFrom(bytes);
        foreach (string name in new[] { "TrainingEnvironmentInitialized", "TrainingBehaviorInitialized" })
        {
            var type = Type.GetType("Unity.MLAgents.CommunicatorObjects." + name + ", Unity.ML-Agents.CommunicatorObjects");
            var proto = (IMessage)Activator.CreateInstance(type, true);
            if (!any.Is(proto.Descriptor)) continue;
            proto.MergeFrom(any.Value);
            Log(Call("GrpcExtensions", "To" + name + "Event", proto));
        }
    }

    static object Call(string type, string method, params object[] arguments) =>
        typeof(Agent).Assembly.GetType("Unity.MLAgents." + type).GetMethod(method, All).Invoke(null, arguments);

    static void Log(object e) => Debug.Log("analytics: " + e.GetType().Name + " " + Json(e));

    static string Json(object value)
    {
        if (value == null) return "null";
        if (value is string) return "\"" + ((string)value).Replace("\\", "\\\\").Replace("\"", "\\\"") + "\"";
        if (value is int || value is Enum) return Convert.ToInt32(value).ToString();
        if (value is IEnumerable) return "[" + string.Join(",", ((IEnumerable)value).Cast<object>().Select(Json)) + "]";
        var fields = value.GetType().GetFields(BindingFlags.Instance | BindingFlags.Public);
        return "{" + string.Join(",", fields.Select(f => Json(f.Name) + ":" + Json(f.GetValue(value)))) + "}";
    }
}
