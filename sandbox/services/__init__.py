"""Servers beside a box, such as a database.

They share a network of their own, which has only a loopback, so they reach neither the world nor what listens in the
box. Two small relays carry the box's connections there, through sockets in a volume, and only in that direction. The
inner relay is on a lifeline, and the services live in its process namespace: when it ends, the kernel ends them.
"""
