"""The builder: from layers and numpy weights to descriptors, a dependency graph and a loadable."""
