"""Model families: their sizes, their torch modules and how a fitted one is loaded."""
