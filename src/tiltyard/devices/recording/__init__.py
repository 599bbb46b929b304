"""Recording a torch function once, autograd included, and repeating only its operations.

On a small minibatch, Python and autograd take longer than the arithmetic does.
"""
