name: feynman_i_26_2
