"""Two ways to call the same stages: all in turn on one machine, or each as a task of its own."""
