"""`grimagents`, `grimsearch` and `grimwrapper`: their arguments and files, over our own trainer."""
