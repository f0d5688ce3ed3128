package browser

import (
	"bufio"
	"flag"
	"os"
	"os/exec"
	"path/filepath"
	"strings"
	"testing"

	"github.com/chromedp/cdproto/emulation"
	"github.com/chromedp/chromedp"
)

var screenshots = flag.String("screenshots", "", "save a picture of each page of the demo in this directory")

// startDemo builds and runs the program, and returns the link that it prints.
func startDemo(t *testing.T) string {
	browserOf(t)
	program := filepath.Join(t.TempDir(), "turnstile.exe")
	build := exec.CommandContext(t.Context(), "go", "build", "-o", program, "./cmd/turnstile")
	build.Dir = ".."
	if output, err := build.CombinedOutput(); err != nil {
		t.Fatalf("%v\n%s", err, output)
	}
	demo := exec.CommandContext(t.Context(), program, "demo", "--serve")
	demo.Env, demo.Stderr = append(os.Environ(), "TMPDIR="+t.TempDir()), t.Output()
	stdout, err := demo.StdoutPipe()
	check(t, err)
	check(t, demo.Start())
	t.Cleanup(func() { _ = demo.Wait() })
	for lines := bufio.NewScanner(stdout); lines.Scan(); {
		if fields := strings.Fields(lines.Text()); len(fields) > 1 && fields[0] == "Console" {
			return fields[1]
		}
	}
	t.Fatal("the demo printed no link")
	return ""
}

// fits checks that a page needs no sideways scrolling, and has a background of
// its colour scheme, on a desktop and a phone.
func (b *tab) fits(name string) {
	b.t.Helper()
	defer b.run(chromedp.EmulateViewport(1200, 900))
	for screen, size := range map[string][2]int64{"desktop": {1280, 900}, "phone": {360, 780}} {
		for scheme, background := range map[string]string{"light": "red > 200", "dark": "red < 50"} {
			b.run(chromedp.EmulateViewport(size[0], size[1], chromedp.EmulateScale(1.5)),
				send(emulation.SetEmulatedMedia, emulation.SetEmulatedMediaParams{
					Features: []*emulation.MediaFeature{{Name: "prefers-color-scheme", Value: scheme}},
				}))
			b.until(atRest)
			b.until(`document.documentElement.scrollWidth <= innerWidth`)
			b.until(`((red) => ` + background + `)(getComputedStyle(document.body).backgroundColor.match(/\d+/)[0])`)
			if *screenshots != "" {
				b.run(chromedp.EmulateViewport(size[0], get(b, chromedp.Evaluate[int64]("document.body.offsetHeight")), chromedp.EmulateScale(1.5)))
				b.run(chromedp.Evaluate[chromedp.Void]("scrollTo(0, 0)"))
				b.rest()
				picture := get(b, chromedp.CaptureScreenshot())
				check(b.t, os.WriteFile(filepath.Join(*screenshots, name+"-"+screen+"-"+scheme+".png"), picture, 0o644))
			}
		}
	}
}

func TestTheDemoIsLiveAndFitsEveryScreen(t *testing.T) {
	b := openTab(t, startDemo(t))
	b.sees(".command", "migrate")
	b.sees(".diff", "retry")
	b.sees(".prose", "Key the cache")
	b.fits("inbox")

	b.click("#to-sessions")
	b.sees(".sessions", "docs-site")
	b.fits("sessions")

	b.click(`[href="#session=billing-api"]`)
	b.click(".remember input")
	b.click(`[data-option="once"]`)
	b.sees(".grants", "Retry a charge")
	b.choose("mode", "auto-edit")
	b.sees(`[data-setting="mode"] .current`, "auto-edit")
	b.sees(".request", "Run the tests")
	b.fits("session")

	b.click(`.timeline [data-type="permission_resolved"] a`)
	b.sees(".grounds", "Allow")
	b.fits("past")

	b.click(".picked .permalink")
	b.sees(".record", "Allowed")
	b.fits("request")

	b.click("#to-audit")
	b.sees(".audit", "user:operator")
	b.fits("audit")

	b.click("#to-policy")
	b.enter(`[name="command"]`, "go test ./... && git push origin main\r")
	b.sees(".verdict", "2 approvals")
	b.enter(`.freezes [name="labels"]`, "team=search")
	b.enter(`.freezes [name="reason"]`, "The index is being rebuilt\r")
	b.sees("#frozen", "team=search")
	b.fits("policy")

	b.click("#sign-out")
	b.sees("h1", "Sign in")
	b.fits("sign-in")
}
