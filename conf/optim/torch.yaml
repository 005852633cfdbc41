name: torch
cls: torch.optim.Adam
