from ._bulk import from_bulk as from_bulk
from ._effects import Effect as Effect
from ._simulate import simulate as simulate
