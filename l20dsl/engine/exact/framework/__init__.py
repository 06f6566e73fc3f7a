"""What every bound shares.

goal     what is to be proven, and what a search offers to prove it
layers   the objective as least squares, or else its quadratic model
queue    a search for any bound that can split a node
"""
