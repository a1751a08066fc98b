// Package warehouse gives tests a Snowflake database: a stand-in's, or one in
// the account that the FOZ_TEST_SNOWFLAKE_* variables name.
//
// The stand-in is reached through the real driver. sqlglot parses its SQL and
// DuckDB runs it, under the rules that the Python in folder engine adds.
package warehouse

import (
	"context"
	"crypto/x509"
	"database/sql"
	"encoding/pem"
	"errors"
	"fmt"
	"io"
	"net"
	"net/http/httptest"
	"os"
	"regexp"
	"strings"
	"testing"

	"github.com/golang-jwt/jwt/v5"
	"github.com/snowflakedb/gosnowflake"

	driver "github.com/foz-stream/foz/internal/client/snowflake"
	"github.com/foz-stream/foz/tests/rig"
)

// Database is an empty database, with a session in it.
type Database struct {
	rig.Querier
	// Settings authenticate with a key.
	Settings driver.Settings
	// StandIn is nil in a real account.
	StandIn *StandIn
}

// New makes a database in the real account, if there is one.
func New(t testing.TB) *Database {
	t.Helper()
	setting := func(name string) string { return os.Getenv("FOZ_TEST_SNOWFLAKE_" + name) }
	if setting("ACCOUNT") == "" {
		return NewStandIn(t)
	}
	key, err := os.ReadFile(setting("PRIVATE_KEY_FILE"))
	rig.Check(t, err)
	d := &Database{Settings: driver.Settings{
		Account: setting("ACCOUNT"), URL: setting("URL"), User: setting("USER"), Role: setting("ROLE"), Warehouse: setting("WAREHOUSE"), PrivateKey: string(key),
	}}
	admin, name := d.connect(t), strings.ToUpper(rig.Name("foz_test"))
	admin.Exec(t, "create database "+name)
	t.Cleanup(func() { admin.Exec(t, "drop database "+name) })
	d.Settings.Database = name
	d.Querier = d.connect(t)
	return d
}

// NewStandIn makes a database for a test that needs control of the server.
func NewStandIn(t testing.TB) *Database {
	t.Helper()
	s := &StandIn{database: strings.ToUpper(rig.Name("db"))}
	if reply := askEngine("create", engineRequest{Database: s.database}); !reply.Success {
		t.Fatal(reply.Message)
	}
	server := httptest.NewServer(s)
	t.Cleanup(func() {
		s.EndSessions()
		server.Close()
		askEngine("drop", engineRequest{Database: s.database})
	})
	key, err := x509.MarshalPKCS8PrivateKey(Key())
	rig.Check(t, err)
	d := &Database{StandIn: s, Settings: driver.Settings{
		Account: account, URL: server.URL, User: user, Database: s.database, PrivateKey: string(pem.EncodeToMemory(&pem.Block{Type: "PRIVATE KEY", Bytes: key})),
	}}
	d.Querier = d.connect(t)
	return d
}

// Fields are the output's fields that say where to connect, without the secret.
func (d *Database) Fields() string {
	s := d.Settings
	return fmt.Sprintf("account: %q, url: %q, user: %q, role: %q, warehouse: %q, database: %q", s.Account, s.URL, s.User, s.Role, s.Warehouse, s.Database)
}

// FreeLocks ends what a killed or frozen Foz left open. A real account takes five minutes over it.
func (d *Database) FreeLocks() {
	if d.StandIn != nil {
		d.StandIn.EndSessions()
	}
}

var statements = regexp.MustCompile(`(?:[^;"']|"[^"]*"|'[^']*')+`)

// The driver logs each error that it returns.
func init() { gosnowflake.GetLogger().SetOutput(io.Discard) }

func (d *Database) connect(t testing.TB) rig.Querier {
	t.Helper()
	s := d.Settings
	key, err := jwt.ParseRSAPrivateKeyFromPEM([]byte(s.PrivateKey))
	rig.Check(t, err)
	json, utc := "JSON", "UTC"
	config := gosnowflake.Config{
		Account: s.Account, User: s.User, Role: s.Role, Warehouse: s.Warehouse, Database: s.Database, Application: observer,
		Authenticator: gosnowflake.AuthTypeJwt, PrivateKey: key, Params: map[string]*string{"go_query_result_format": &json, "timezone": &utc},
		DisableTelemetry: true,
	}
	if address, local := strings.CutPrefix(s.URL, "http://"); local {
		at, err := net.ResolveTCPAddr("tcp", address)
		rig.Check(t, err)
		config.Protocol, config.Host, config.Port, config.DisableOCSPChecks = "http", at.IP.String(), at.Port, true
	} else {
		config.Host = strings.TrimPrefix(s.URL, "https://")
	}
	db := sql.OpenDB(gosnowflake.NewConnector(gosnowflake.SnowflakeDriver{}, config))
	db.SetMaxOpenConns(1)
	t.Cleanup(func() { _ = db.Close() })
	return func(script string) (rows []string, err error) {
		ctx, cancel := context.WithTimeout(context.Background(), rig.Patience)
		defer cancel()
		for _, statement := range statements.FindAllString(script, -1) {
			if strings.TrimSpace(statement) != "" && err == nil {
				rows, err = query(ctx, db, statement)
			}
		}
		return rows, err
	}
}

func query(ctx context.Context, db *sql.DB, statement string) (printed []string, err error) {
	rows, err := db.QueryContext(ctx, statement)
	if err != nil {
		return nil, err
	}
	defer rows.Close()
	columns, err := rows.ColumnTypes()
	for err == nil && rows.Next() {
		targets, cells := make([]any, len(columns)), make([]string, len(columns))
		for i, c := range columns {
			targets[i] = cell{c.DatabaseTypeName(), &cells[i]}
		}
		err = rows.Scan(targets...)
		printed = append(printed, strings.Join(cells, "|"))
	}
	return printed, errors.Join(err, rows.Err())
}
