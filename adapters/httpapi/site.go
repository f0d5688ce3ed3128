package httpapi

import (
	"fmt"
	"net/http"
	"net/netip"
	"net/url"
	"slices"
	"strings"
)

// contentPolicy lets a page load only this handler's files. With Trusted Types
// and no policy for them, no script can turn a string into markup.
const contentPolicy = "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; connect-src 'self'; " +
	"base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'"

func (x *exchange) secure() {
	header := x.w.Header()
	header.Set("Cache-Control", "no-store")
	header.Set("Content-Security-Policy", contentPolicy)
	header.Set("Cross-Origin-Opener-Policy", "same-origin")
	header.Set("Cross-Origin-Resource-Policy", "same-origin")
	header.Set("Referrer-Policy", "no-referrer")
	header.Set("X-Content-Type-Options", "nosniff")
}

// checkSite keeps the pages of other sites out. The Host check stops one that
// has pointed its own name at this server, and the Origin check stops the rest.
func (x *exchange) checkSite() error {
	if name := (&url.URL{Host: x.r.Host}).Hostname(); !acceptsHost(x.config.Hosts, name) {
		return refuse(http.StatusForbidden, "foreign_host", "this server does not answer to the name %.200q; add it to the allowed hosts", name)
	}
	switch origin := x.r.Header.Get("Origin"); {
	case origin == "" || containsFold([]string{"http://" + x.r.Host, "https://" + x.r.Host}, origin):
	case containsFold(x.config.Origins, origin):
		x.w.Header().Set("Access-Control-Allow-Origin", origin)
		x.w.Header().Set("Access-Control-Expose-Headers", "ETag, Idempotent-Replayed, Location, Retry-After")
		x.w.Header().Add("Vary", "Origin")
	default:
		return refuse(http.StatusForbidden, "foreign_origin", "pages of %.200q may not call this server; add it to the allowed origins", origin)
	}
	return nil
}

func acceptsHost(hosts []string, name string) bool {
	_, err := netip.ParseAddr(name)
	return err == nil || strings.EqualFold(name, "localhost") || containsFold(hosts, name) || slices.Contains(hosts, "*")
}

func containsFold(list []string, text string) bool {
	return slices.ContainsFunc(list, func(item string) bool { return strings.EqualFold(item, text) })
}

func checkSites(hosts, origins []string) error {
	for _, host := range hosts {
		if host == "" || strings.ContainsAny(host, ":/ ") || host != "*" && strings.Contains(host, "*") {
			return fmt.Errorf("%w: the host %q must be a bare name, such as ops.example.com, or *", ErrConfig, host)
		}
	}
	for _, origin := range origins {
		if u, err := url.Parse(origin); err != nil || u.Host == "" || !strings.EqualFold(origin, u.Scheme+"://"+u.Host) {
			return fmt.Errorf("%w: the origin %q must be a scheme and a host, such as https://ops.example.com", ErrConfig, origin)
		}
	}
	return nil
}
