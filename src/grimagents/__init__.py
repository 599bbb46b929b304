"""The `python -m` forms of grimagents, grimsearch and grimwrapper. There is no API here."""
