"""The fast engine: a selector-predictor, evaluated on many masks of one text.

Each row's arithmetic is the same sequence of operations whatever rows stand beside it, so a mask
gets the same bits in any batch and in any order.
"""
