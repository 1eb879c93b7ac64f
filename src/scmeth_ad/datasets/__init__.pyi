from ._simulate import simulate as simulate
