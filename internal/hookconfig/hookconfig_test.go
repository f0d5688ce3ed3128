package hookconfig_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"

	"github.com/turnstile/turnstile/internal/hookconfig"
	"github.com/turnstile/turnstile/internal/testkit"
)

func ours(command string) bool { return strings.HasPrefix(command, "ours") }

func install(text, command string) (string, error) {
	hooks := []hookconfig.Hook{{Event: "Stop", Type: "command", Command: command, Timeout: 3}, {Event: "Start", Command: command}}
	out, err := hookconfig.Install([]byte(text), hooks, ours)
	return string(out), err
}

func uninstall(text string) string {
	return string(testkit.Must(hookconfig.Uninstall([]byte(text), ours)))
}

var samples = []string{
	"{}\n",
	`{"z":12345678901234567890123,"a":1.50,"<\u00e9>":"&"}`,
	"\uFEFF{\r\n\t\"hooks\": {\r\n\t\t\"Odd\": 7\r\n\t}\r\n}",
	`{"hooks": {"Stop": [7, {"hooks": []}, {"matcher": "x", "hooks": [{"command": "theirs"}, {"command": 7}]}], "Other": []}, "last": null}`,
}

func TestInstallingTwiceAndUninstallingLeavesEveryByte(t *testing.T) {
	for _, before := range samples {
		once := testkit.Must(install(before, "ours"))
		if !json.Valid([]byte(strings.TrimPrefix(once, "\uFEFF"))) || strings.Count(once, `"ours"`) != 2 {
			t.Errorf("installed: %s", once)
		}
		testkit.Same(t, testkit.Must(install(once, "ours")), once)
		testkit.Same(t, testkit.Must(install(once, "ours --new")), testkit.Must(install(before, "ours --new")))
		testkit.Same(t, uninstall(once), before)
		testkit.Same(t, uninstall(before), before)
	}
}

func TestWhatIsAddedHasTheFilesStyle(t *testing.T) {
	hooks := []hookconfig.Hook{{Event: "Stop", Type: "command", Command: "ours <&>", Timeout: 3}}
	got := testkit.Must(hookconfig.Install([]byte("{\r\n\t\"a\": 1\r\n}\r\n"), hooks, ours))
	testkit.Same(t, string(got), strings.ReplaceAll(`{
	"a": 1,
	"hooks": {
		"Stop": [
			{
				"hooks": [
					{
						"type": "command",
						"command": "ours <&>",
						"timeout": 3
					}
				]
			}
		]
	}
}
`, "\n", "\r\n"))
}

func TestUninstallKeepsTheNeighboursOfOurHook(t *testing.T) {
	testkit.Same(t, uninstall(`{"hooks":{"Stop":[{"hooks":[{"command":"theirs"} ,{"command":"ours"}]}]}}`), `{"hooks":{"Stop":[{"hooks":[{"command":"theirs"}]}]}}`)
}

func TestMalformedSettingsAreRefusedWithTheCause(t *testing.T) {
	for text, want := range map[string]string{
		"{\n\"a\": 1,\n}": "line 3", "{\n// note\n}": "line 2", `{"a"`: "not JSON", `[]`: "not a JSON object", "\xff\xfe{\x00}\x00": "UTF-8",
		`{"hooks": []}`: `"hooks" is not an object`, `{"hooks": {"Stop": {}}}`: `"Stop" is not a list`, `{"hooks": {}, "h\u006foks": {}}`: "twice",
	} {
		if _, err := install(text, "ours"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%q: the error is %v, want %q", text, err, want)
		}
	}
}

func TestWriteKeepsPermissionsAndLinks(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("it has neither")
	}
	dir := t.TempDir()
	link, file := filepath.Join(dir, "link"), filepath.Join(dir, "dotfiles", "settings.json")
	testkit.OK(t, os.Symlink("dotfiles/settings.json", link))
	for _, mode := range []os.FileMode{0o600, 0o664} {
		testkit.OK(t, hookconfig.Write(link, []byte(mode.String())))
		testkit.Same(t, string(testkit.Must(hookconfig.Read(file))), mode.String())
		testkit.Same(t, testkit.Must(os.Stat(file)).Mode(), mode)
		testkit.OK(t, os.Chmod(file, 0o664))
	}
	testkit.Same(t, testkit.Must(os.Readlink(link)), "dotfiles/settings.json")
	testkit.Same(t, len(testkit.Must(os.ReadDir(filepath.Dir(file)))), 1)
}

func FuzzInstall(f *testing.F) {
	for _, sample := range samples {
		f.Add(sample)
	}
	f.Fuzz(func(t *testing.T, text string) {
		once, err := install(text, "ours")
		if err != nil {
			return
		}
		testkit.Same(t, testkit.Must(install(once, "ours")), once)
		uninstall(uninstall(once))
	})
}
