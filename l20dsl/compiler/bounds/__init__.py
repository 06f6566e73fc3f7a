"""Proven bounds on the Hessian of φ, by interval arithmetic and calculus."""
