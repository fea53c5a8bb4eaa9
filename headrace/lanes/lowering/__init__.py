"""Internal: the front end, which lowers a jaxpr to the scalar IR and finds loops in it."""
