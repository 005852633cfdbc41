name: boosted_trees
