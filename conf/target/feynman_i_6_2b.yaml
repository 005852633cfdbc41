name: feynman_i_6_2b
