name: random_features
