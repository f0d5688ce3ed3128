package httpapi

import (
	"context"
	"net/http"
	"net/url"
	"strings"
)

// need is what a route asks of its caller.
type need int

const (
	probe  need = iota // nothing, since a load balancer names any Host
	anyone             // an accepted Host and Origin
	reader
	agent
	operator
	admin
)

type route struct {
	method string
	path   string
	need   need
	// serve gets a context that ends after the timeout. A route that waits or
	// streams goes on with that of the request.
	serve func(context.Context, *exchange) error
}

func (h *Handler) table() []route {
	const (
		session    = "/v1/sessions/{id}"
		permission = session + "/permissions/{permission}"
	)
	routes := []route{
		{http.MethodGet, "/healthz", probe, h.healthz},
		{http.MethodGet, "/readyz", probe, h.readyz},
		{http.MethodGet, "/openapi.json", anyone, serveOpenAPI},
		{http.MethodGet, "/v1/me", reader, serveIdentity},

		{http.MethodGet, "/v1/pending", reader, h.listPending},
		{http.MethodGet, "/v1/sessions", reader, h.listSessions},
		{http.MethodGet, session, reader, h.show},
		{http.MethodGet, session + "/audit", reader, h.audit},
		{http.MethodGet, session + "/history", reader, h.history},
		{http.MethodGet, permission, reader, h.showPermission},
		{http.MethodGet, permission + "/record", reader, h.showRecord},
		{http.MethodGet, "/v1/events", reader, h.follow(h.locateInLog)},
		{http.MethodGet, session + "/events", reader, h.follow(h.locateInSession)},

		{http.MethodGet, "/v1/audit", reader, h.auditAll},
		{http.MethodPost, "/v1/policy/replay", reader, h.replayPolicy},

		{http.MethodPost, permission + "/allow", operator, h.allow},
		{http.MethodPost, permission + "/deny", operator, h.deny},
		{http.MethodPut, session + "/settings/{name}", operator, h.set},
		{http.MethodDelete, session + "/grants/{grant}", operator, h.revoke},
		{http.MethodPatch, session + "/labels", operator, command[labelsBody](h)},

		{http.MethodGet, "/v1/policy", reader, h.showPolicy},
		{http.MethodPut, "/v1/policy", admin, h.applyPolicy},
		{http.MethodGet, "/v1/policy/log", reader, h.policyLog},
		{http.MethodPost, "/v1/policy/explain", reader, h.explainCall},
		{http.MethodGet, "/v1/freezes", reader, h.listFreezes},
		{http.MethodPost, "/v1/freezes", operator, h.freeze},
		{http.MethodDelete, "/v1/freezes", operator, h.unfreeze},

		{http.MethodPost, "/v1/sessions", agent, h.create},
		{http.MethodPost, session + "/open", agent, command[openBody](h)},
		{http.MethodPost, session + "/close", agent, command[closeBody](h)},
		{http.MethodPost, session + "/report", agent, command[reportBody](h)},
		{http.MethodPost, session + "/activity", agent, command[activityBody](h)},
		{http.MethodPost, session + "/calls", agent, h.recordCall},
		{http.MethodPost, session + "/turn/start", agent, command[startTurnBody](h)},
		{http.MethodPost, session + "/turn/end", agent, command[endTurnBody](h)},
		{http.MethodPost, session + "/turn/cancel", agent, command[cancelTurnBody](h)},
		{http.MethodPost, session + "/permissions", agent, h.ask},
		{http.MethodPost, permission + "/cancel", agent, h.cancel},
		{http.MethodPost, session + "/hook", agent, h.hook},
		{http.MethodPost, session + "/link", agent, h.attach},
		{http.MethodDelete, session + "/link", agent, h.detach},
		{http.MethodPost, session + "/settings/{name}/result", agent, h.setResult},
	}
	if h.config.Metrics != nil {
		routes = append(routes, route{http.MethodGet, "/metrics", reader, h.metrics})
	}
	if !h.config.NoConsole {
		routes = append(routes,
			route{http.MethodGet, "/", anyone, servePage},
			route{http.MethodGet, "/console/{file}", anyone, serveAsset},
			route{http.MethodPost, "/console/sign-in", anyone, h.signIn})
	}
	return routes
}

func (h *Handler) dispatch(x *exchange) error {
	found, methods := h.find(x)
	if found != nil {
		x.route = *found
	}
	if found == nil || found.need != probe {
		if err := x.checkSite(); err != nil {
			return err
		}
	}
	if found == nil {
		return x.unrouted(methods)
	}
	if found.need >= reader {
		if err := x.authorize(); err != nil {
			return err
		}
	}
	if err := x.readQuery(); err != nil {
		return err
	}
	if err := x.readBody(); err != nil {
		return err
	}
	ctx, cancel := context.WithTimeout(x.r.Context(), h.config.Timeout)
	defer cancel()
	return found.serve(ctx, x)
}

// find returns the route of a request, or else the methods that its path takes.
// An [http.ServeMux] would not do: it cleans and redirects paths, and so loses
// sessions with ids such as "/" and "..".
func (h *Handler) find(x *exchange) (found *route, methods []string) {
	segments := strings.Split(strings.TrimPrefix(x.r.URL.EscapedPath(), "/"), "/")
	for i, route := range h.routes {
		params, ok := route.match(segments)
		if !ok {
			continue
		}
		if route.method == x.r.Method || route.method == http.MethodGet && x.r.Method == http.MethodHead {
			x.params = params
			return &h.routes[i], nil
		}
		methods = append(methods, route.method)
	}
	return nil, methods
}

func (r route) match(segments []string) (map[string]string, bool) {
	if strings.Count(r.path, "/") != len(segments) {
		return nil, false
	}
	params := map[string]string{}
	for i, want := range strings.Split(r.path[1:], "/") {
		got, err := url.PathUnescape(segments[i])
		switch {
		case err == nil && got != "" && strings.HasPrefix(want, "{"):
			params[strings.Trim(want, "{}")] = got
		case err != nil || got != want:
			return nil, false
		}
	}
	return params, true
}

func (x *exchange) unrouted(methods []string) error {
	if len(methods) == 0 {
		return refuse(http.StatusNotFound, "no_route", "there is no route %.200q; openapi.json lists them", x.r.URL.Path)
	}
	allowed := strings.Join(methods, ", ")
	x.w.Header().Set("Allow", allowed)
	if x.r.Method != http.MethodOptions {
		return refuse(http.StatusMethodNotAllowed, "method_not_allowed", "this route takes %s, not %.20s", allowed, x.r.Method)
	}
	x.w.Header().Set("Access-Control-Allow-Methods", allowed)
	x.w.Header().Set("Access-Control-Allow-Headers", "Authorization, Content-Type, Idempotency-Key, If-Match, Last-Event-ID, traceparent, "+epochHeader)
	x.w.WriteHeader(http.StatusNoContent)
	return nil
}
