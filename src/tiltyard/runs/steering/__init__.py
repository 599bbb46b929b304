"""How other processes see and steer a run while it trains: through files, with no open port."""
