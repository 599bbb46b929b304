"""Commands on stored models: exporting, shrinking, weakening and inspecting them."""
