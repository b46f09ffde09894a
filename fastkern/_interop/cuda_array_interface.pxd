cimport numpy as cnp

from fastkern._core.call cimport fk_place


cdef cnp.ndarray borrow_by_interface(a, fk_place *place)
