"""discover and tune, for the page. Each does its work in a process of its own."""
