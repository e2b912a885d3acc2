"""The public `Session`, its choice of preset, model, tools and servers, and its snapshot for widgets."""
