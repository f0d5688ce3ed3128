package httpapi

// Routes returns each route as "METHOD PATH", with the name of the access that it needs.
func (h *Handler) Routes() map[string]string {
	names := map[need]string{probe: "open", anyone: "open", reader: "read", agent: "agent", operator: "full", admin: "admin"}
	routes := map[string]string{}
	for _, route := range h.routes {
		routes[route.method+" "+route.path] = names[route.need]
	}
	return routes
}
