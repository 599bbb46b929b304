"""Commands on stored models: exporting, shrinking and inspecting them."""
