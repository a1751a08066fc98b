package tsql

import (
	"errors"
	"fmt"
	"maps"
	"strings"

	mssql "github.com/microsoft/go-mssqldb"
	"github.com/microsoft/go-mssqldb/azuread"
	"github.com/microsoft/go-mssqldb/msdsn"
)

// fedAuth chooses a Microsoft Entra ID authentication method. The plain connector ignores it.
const fedAuth = "fedauth"

func connector(config msdsn.Config) (*mssql.Connector, error) {
	method := strings.ToLower(config.Parameters[fedAuth])
	if method == "" || method == "sqlpassword" {
		return mssql.NewConnectorConfig(config), nil
	} else if strings.Contains(method, "interactive") || strings.Contains(method, "device") {
		return nil, errors.New("fedauth in dsn needs interactive authentication at each connection: use a service principal or a managed identity")
	}
	// This connector takes only a string. The ODBC form is the one that can quote any value.
	parameters := maps.Clone(config.Parameters)
	parameters[msdsn.AppName], parameters[msdsn.GuidConversion], parameters[msdsn.Timezone] = config.AppName, "false", "UTC"
	var dsn strings.Builder
	for name, value := range parameters {
		fmt.Fprintf(&dsn, "%s={%s};", name, strings.ReplaceAll(value, "}", "}}"))
	}
	c, err := azuread.NewConnector("odbc:" + dsn.String())
	if err != nil { // the driver's error can contain whatever a mistyped dsn has after fedauth
		return nil, errors.New("fedauth in dsn is unknown, or lacks a parameter: it can be ActiveDirectoryDefault, ActiveDirectoryManagedIdentity, " +
			"ActiveDirectoryWorkloadIdentity, or ActiveDirectoryServicePrincipal with user id CLIENT@TENANT and a password")
	}
	return c, nil
}
