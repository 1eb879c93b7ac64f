from ._markers import markers as markers
from ._mixture import memberships as memberships
from ._mixture import mixture_table as mixture_table
from ._pseudobulk import pseudobulk as pseudobulk
from ._segments import segments as segments
from ._sites import sites as sites
