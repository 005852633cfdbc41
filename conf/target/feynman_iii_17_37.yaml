name: feynman_iii_17_37
