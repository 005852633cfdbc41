"""Methods that are fitted in closed form or by scikit-learn."""
