"""The model of the noise: what a call would be if cells did not differ locally."""
