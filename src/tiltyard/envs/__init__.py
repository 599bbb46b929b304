"""Where agents live: Unity players, Gymnasium environments and built-in games."""
