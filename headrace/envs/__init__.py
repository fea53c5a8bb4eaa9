"""Internal: turns the name of an env into a batch of envs that can be stepped.

A *source* makes the raw env, a *task* puts Headrace's episodes around it, and an *engine* steps a
batch of it. `loading` joins the three, and `api` holds their interfaces.
"""
