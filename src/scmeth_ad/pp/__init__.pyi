from ._filter_cells import filter_cells as filter_cells
from ._filter_regions import filter_regions as filter_regions
from ._highly_variable import highly_variable_sites as highly_variable_sites
from ._rates import rates as rates
from ._regions import region_counts as region_counts
from ._residuals import residuals as residuals
from ._variable_regions import variable_regions as variable_regions
from ._windows import window_counts as window_counts
