name: cos_ratio
