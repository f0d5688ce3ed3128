package main

import (
	"context"
	"crypto/ed25519"
	"crypto/rand"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"math/big"
	"net"
	"os"
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
	"github.com/nats-io/nats.go/jetstream"
	"github.com/nats-io/nkeys"

	"github.com/turnstile/turnstile/fsm"
	"github.com/turnstile/turnstile/internal/natstest"
)

func sure[T any](value T, err error) T {
	if err != nil {
		panic(err)
	}
	return value
}

// roundTrip writes a session and reads it back.
func (s shell) roundTrip(flags ...string) {
	s.t.Helper()
	s.pipe(modeLine("s", "plan"), append([]string{"import", "-"}, flags...)...).exits(exitDone)
	s.ok(append([]string{"sessions"}, flags...)...).prints("plan")
}

func TestNATSWithATokenThatIsNeverPrinted(t *testing.T) {
	sh, url := newShell(t), natstest.Start(t, `authorization { token: "right-secret" }`).URL()
	sh.roundTrip("--nats", url, "--token", "right-secret")
	sh.ok("sessions").prints("No sessions")

	sh.fails(exitFailed, "Authorization Violation", "sessions", "--nats", url, "--token", "wrong-secret").omits("secret")
	sh.fails(exitFailed, "Authorization Violation", "sessions", "--nats", strings.Replace(url, "//", "//user:secret@", 1)).omits("secret")
	sh.fails(exitUsage, "percent-encoded", "sessions", "--nats", strings.Replace(url, "//", "//user:secret%zz@", 1)).omits("secret")

	sh.env["TURNSTILE_NATS"], sh.env["TURNSTILE_NATS_TOKEN"] = url, "right-secret"
	sh.ok("sessions").prints("plan")
	sh.ok("sessions", "--dir", t.TempDir()).prints("No sessions")
	sh.ok("sessions", "--help").omits("secret")
}

func TestNATSWithMutualTLS(t *testing.T) {
	sh := newShell(t)
	public, private, _ := ed25519.GenerateKey(rand.Reader)
	template := &x509.Certificate{
		SerialNumber: big.NewInt(1), NotAfter: time.Now().Add(time.Hour), IPAddresses: []net.IP{net.IPv4(127, 0, 0, 1)},
		IsCA: true, BasicConstraintsValid: true, KeyUsage: x509.KeyUsageCertSign | x509.KeyUsageDigitalSignature,
	}
	write := func(kind string, der []byte) string {
		return sh.file("file.pem", string(pem.EncodeToMemory(&pem.Block{Type: kind, Bytes: der})))
	}
	cert := write("CERTIFICATE", sure(x509.CreateCertificate(rand.Reader, template, template, public, private)))
	key := write("PRIVATE KEY", sure(x509.MarshalPKCS8PrivateKey(private)))
	sh.env["TURNSTILE_NATS"] = natstest.Start(t, fmt.Sprintf("tls { cert_file: %q, key_file: %q, ca_file: %[1]q, verify: true }", cert, key)).URL()

	sh.roundTrip("--tls-ca", cert, "--tls-cert", cert, "--tls-key", key)
	sh.fails(exitFailed, "certificate", "sessions", "--tls-cert", cert, "--tls-key", key)
	sh.fails(exitFailed, "connect to NATS", "sessions", "--tls-ca", cert)
}

func TestNATSWithACredentialsFile(t *testing.T) {
	operator, system, account, user := sure(nkeys.CreateOperator()), sure(nkeys.CreateAccount()), sure(nkeys.CreateAccount()), sure(nkeys.CreateUser())
	id := func(key nkeys.KeyPair) string { return sure(key.PublicKey()) }
	tenant := jwt.NewAccountClaims(id(account))
	tenant.Limits.JetStreamLimits = jwt.JetStreamLimits{DiskStorage: -1, MemoryStorage: -1, Streams: -1, Consumer: -1}
	sh := newShell(t)
	sh.env["TURNSTILE_NATS"] = natstest.Start(t, fmt.Sprintf("operator: %q\nsystem_account: %q\nresolver: MEMORY\nresolver_preload: { %[2]q: %[3]q, %[4]q: %[5]q }",
		sure(jwt.NewOperatorClaims(id(operator)).Encode(operator)),
		id(system), sure(jwt.NewAccountClaims(id(system)).Encode(operator)), id(account), sure(tenant.Encode(operator)))).URL()

	// The user may only listen under its own prefix, so this needs --inbox-prefix too.
	claims := jwt.NewUserClaims(id(user))
	claims.Sub.Deny.Add("_INBOX.>")
	creds := sh.file("user.creds", string(sure(jwt.FormatUserConfig(sure(claims.Encode(account)), sure(user.Seed())))))
	sh.roundTrip("--creds", creds, "--inbox-prefix", "_OWN")
	sh.fails(exitFailed, "Authorization Violation", "sessions")
}

func TestAStoreMovesToAClusterInADomain(t *testing.T) {
	sh := newShell(t).load(askLine("s", "make"))
	backup, log := sh.ok("export").stdout, sh.ok("log", "--json").stdout
	sh.env["TURNSTILE_NATS"] = natstest.StartCluster(t, "jetstream { domain: hub }").URL()
	sh.pipe(backup, "import", "-", "--replicas", "3", "--domain", "hub").exits(exitDone)
	sh.ok("log", "--json").prints(log)
	sh.ok("verify", "--replicas", "3")
	sh.fails(exitFailed, "replicas", "sessions", "--replicas", "5")
}

func TestOnlyFollowWaitsForAStoreThatIsGone(t *testing.T) {
	t.Parallel()
	sh, node := newShell(t), natstest.Start(t, "")
	sh.env["TURNSTILE_NATS"] = node.URL()
	agent := sh.host()
	do(t, agent, "s", fsm.Attach{ID: "link", How: fsm.OpenedNew})
	done := make(chan outcome, 1)
	go func() { done <- sh.pipe("", "set", "s", "model", "large", "--wait", "1h") }()
	ctx, cancel := context.WithTimeout(t.Context(), time.Minute)
	defer cancel()
	for state, err := range agent.Session("s").States(ctx) {
		if sure(state, err).Setting(fsm.SettingModel).Wish.Value != "" {
			break
		}
	}
	node.Stop()
	if o := (<-done).exits(exitFailed); !strings.Contains(o.stderr, "unavailable") && !strings.Contains(o.stderr, "unknown") {
		t.Errorf("stderr is %q", o.stderr)
	}
}

const (
	logStream      = "TURNSTILE_LOG_default"
	requiresAQuota = "accounts { A { jetstream { max_file: 1G, max_bytes_required: true }, users: [{user: a, password: a}] } }\nno_auth_user: a"
)

// quotas returns the max_bytes of each stream.
func quotas(t *testing.T, url string) map[string]int64 {
	found := map[string]int64{}
	for info := range sure(jetstream.New(natstest.Connect(t, url))).ListStreams(t.Context()).Info() {
		found[info.Config.Name] = info.Config.MaxBytes
	}
	return found
}

func limitCommits(t *testing.T, url string, limit int64) {
	nc := natstest.Connect(t, url)
	defer nc.Close()
	natstest.Edit(t, nc, logStream, func(c *jetstream.StreamConfig) { c.MaxMsgs = limit })
}

func (s shell) head() int64 {
	store := s.host()
	defer store.Close()
	return int64(sure(store.Log().Head(s.t.Context())))
}

func TestNATSWithABareNkey(t *testing.T) {
	sh, user := newShell(t), sure(nkeys.CreateUser())
	seed, public := string(sure(user.Seed())), sure(user.PublicKey())
	sh.env["TURNSTILE_NATS"] = natstest.Start(t, fmt.Sprintf("authorization { users: [{nkey: %s}] }", public)).URL()
	for _, content := range []string{
		seed, seed + "\r\n" + public + "\r\n", "-----BEGIN USER NKEY SEED-----\n" + seed + "\n------END USER NKEY SEED------\n",
	} {
		sh.roundTrip("--creds", sh.file("user.nk", content))
	}
	sh.fails(exitFailed, "nkey seed", "sessions", "--creds", sh.file("user.nk", "secret")).omits("secret")
}

func TestAnAccountThatRequiresAQuotaCanBeUsed(t *testing.T) {
	sh, url := newShell(t), natstest.Start(t, requiresAQuota).URL()
	sh.env["TURNSTILE_NATS"] = url
	sh.fails(exitFailed, "--max-bytes", "import", "-")
	sh.fails(exitFailed, "lower --max-bytes", "import", "-", "--max-bytes", "2GiB")
	for _, bad := range []string{"0", "-1", "much", "MiB", "10iB", "NaN", "1e30"} {
		sh.fails(exitUsage, "such as", "sessions", "--max-bytes", bad)
	}
	sh.ok("sessions", "--max-bytes", "1.5MiB")
	if got := quotas(t, url); got[logStream] != 3<<19 || got["TURNSTILE_KV_default"] != 3<<19 {
		t.Errorf("the quotas are %v", got)
	}
	sh.roundTrip()
}

func TestARefusalFailsACommandAndSaysWhatToDo(t *testing.T) {
	sh, node := newShell(t), natstest.Start(t, "")
	sh.env["TURNSTILE_NATS"] = node.URL()
	sh.load(askLine("s", "make"))
	limitCommits(t, node.URL(), sh.head())
	sh.fails(exitFailed, "quota; raise its max_msgs", "deny", "s", "p1").omits("unknown", "deadline")

	denying := func(subjects string) {
		node.Reconfigure("authorization { users: [{user: a, password: a, permissions: { publish { deny: [" + subjects + "] }}}] }\nno_auth_user: a")
	}
	denying(`"turnstile.>", "$JS.API.DIRECT.GET.>"`)
	sh.fails(exitFailed, "no permission to publish to turnstile.default.log.s", "deny", "s", "p1").omits("unknown", "deadline")
	sh.ok("pending").prints("make")
	denying(`"$JS.API.STREAM.MSG.GET.>", "$JS.API.DIRECT.GET.>"`)
	for _, command := range []string{"pending", "sessions", "export", "log", "verify"} {
		sh.fails(exitFailed, "no permission", command).omits("deadline")
	}
}

func TestAMisspeltNamespaceIsNamedAndNotCreated(t *testing.T) {
	url := natstest.Server(t)
	remote := newShell(t)
	remote.env["TURNSTILE_NATS"] = url
	for _, sh := range []shell{newShell(t), remote} {
		sh.pipe("", "import", "-", "--namespace", "empty")
		for _, line := range []string{
			"sessions", "pending --json", "show s", "log", "log s", "audit s", "grants s", "verify", "rebuild",
			"allow s p1", "deny s p1", "set s mode plan", "revoke s g1", "erase s", "prune --older-than 0s",
		} {
			empty := sh.pipe("", strings.Fields(line+" --namespace empty")...)
			absent := sh.pipe("", strings.Fields(line+" --namespace mistyped")...).exits(empty.code)
			if absent.stdout != empty.stdout || strings.Contains(empty.stderr, "no namespace") {
				t.Errorf("%s printed %q, and for an empty namespace %q and %q", line, absent.stdout, empty.stdout, empty.stderr)
			}
			if !strings.Contains(absent.stderr, `no namespace "mistyped"`) || strings.Count(absent.stderr, "\n") != 1 {
				t.Errorf("%s: stderr is %q", line, absent.stderr)
			}
		}
		sh.ok("export", "--namespace", "mistyped")
		sh.ok("__complete", "show", "--namespace", "mistyped", "")
	}
	if got := quotas(t, url); len(got) != 2 {
		t.Errorf("the streams are %v", got)
	}
	remote.ok("sessions", "--namespace", "asked", "--replicas", "1").omits("no namespace")
	if got := quotas(t, url); len(got) != 4 {
		t.Errorf("after --replicas the streams are %v", got)
	}

	sh := newShell(t)
	sh.ok("sessions").prints("No sessions")
	if _, err := os.Stat(sh.env["TURNSTILE_DIR"]); err == nil {
		t.Error("a read created the directory")
	}
}

func TestADamagedSessionDoesNotFailALongImportOfOthers(t *testing.T) {
	t.Parallel()
	sh, url := newShell(t), natstest.Start(t, "").URL()
	sh.env["TURNSTILE_NATS"] = url
	sh.load(modeLine("damaged", "plan")).load(modeLine("damaged", "yolo"))
	stream := sure(sure(jetstream.New(natstest.Connect(t, url))).Stream(t.Context(), logStream))
	if err := stream.Purge(t.Context(), jetstream.WithPurgeKeep(1)); err != nil {
		t.Fatal(err)
	}
	var lines []string
	for range longImport / 2 {
		lines = append(lines, modeLine("s", "plan"), modeLine("s", "yolo"))
	}
	sh.load(lines...)
	sh.pipe("", "sessions").exits(exitFailed).prints("yolo")
}
