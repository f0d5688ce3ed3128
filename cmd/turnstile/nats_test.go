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
	"strings"
	"testing"
	"time"

	"github.com/nats-io/jwt/v2"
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
