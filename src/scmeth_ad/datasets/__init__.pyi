from ._bulk import from_bulk as from_bulk
from ._simulate import simulate as simulate
