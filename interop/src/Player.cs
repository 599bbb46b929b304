// The executable: reads the flags, builds a scene and runs frames until ML-Agents asks to quit.
// --mlagents-port is read by the Academy itself. Unknown flags are ignored, as a Unity player does.
using System;
using System.Globalization;
using System.IO;
using StandIns;
using Unity.MLAgents;
using UnityEngine;

static class Player
{
    const int MostErrors = 100;

    static int Main(string[] args)
    {
        CultureInfo.CurrentCulture = CultureInfo.InvariantCulture;
        Func<string, string, string> flag = (name, fallback) =>
        {
            int at = Array.FindLastIndex(args, a => a.Equals(name, StringComparison.OrdinalIgnoreCase));
            return at >= 0 && at + 1 < args.Length ? args[at + 1] : fallback;
        };

        string log = flag("-logFile", "-"), capture = flag("--capture", null);
        if (log != "-") Engine.Log = new StreamWriter(Create(log)) { AutoFlush = true };
        if (capture != null) Transport.Capture = new BinaryWriter(Create(capture));

        Action<int> build;
        int agents, quitAfter;
        Engine.SceneName = flag("--scene", "reach");
        if (!Scenes.All.TryGetValue(Engine.SceneName, out build) ||
            !int.TryParse(flag("--agents", "8"), out agents) || agents < 1 ||
            !int.TryParse(flag("--quit-after", "-1"), out quitAfter) ||
            !int.TryParse(flag("--capture-count", "40"), out Transport.CaptureLeft))
        {
            Debug.LogError("Usage: --mlagents-port N [--scene " + string.Join("|", Scenes.All.Keys) +
                "] [--agents N] [--quit-after N] [--capture FILE] [--capture-count N]" +
                " [--log-analytics] [-logFile FILE]");
            return 2;
        }

        Debug.Log("arguments: " + string.Join(" ", args));
        if (!Academy.Instance.IsCommunicatorOn)
        {
            Debug.Log("No trainer. A real player would now play on by itself; this one stops.");
            return 3;
        }
        Debug.Log("engine: num_areas=" + Academy.Instance.NumAreas);

        if (Array.IndexOf(args, "--log-analytics") >= 0) AnalyticsLog.Start();
        build(agents);
        long frames = 0;
        for (; !Engine.QuitRequested && frames != quitAfter && Engine.Errors < MostErrors; frames++) Engine.Frame();
        Engine.Shutdown();
        Transport.Close();
        Debug.Log("quit: frames=" + frames + " errors=" + Engine.Errors);
        return Engine.Errors == 0 ? 0 : 1;
    }

    static Stream Create(string path)
    {
        Directory.CreateDirectory(Path.GetDirectoryName(Path.GetFullPath(path)));
        return new FileStream(path, FileMode.Create, FileAccess.Write, FileShare.ReadWrite);
    }
}
