#!/usr/bin/env bash
# Writes real certificates for the tests into a folder, as NAME.crt and NAME.key:
#
#   ca, other-ca     two unrelated authorities
#   server, client   signed by ca; a server's is valid for localhost, 127.0.0.1 and ::1
#   expired          a client's, signed by ca, which ran out in 2020
#   foreign          a client's, signed by other-ca
#   other-server     a server's, signed by other-ca
set -euo pipefail

mkdir -p "${1:?usage: make_certificates.sh FOLDER}"
cd "$1"

cat >openssl.cnf <<'END'
[req]
distinguished_name = subject
[subject]
commonName = supplied
[ca]
default_ca = signing
[signing]
database = issued.txt
new_certs_dir = .
rand_serial = yes
serial = serial.txt
unique_subject = no
default_md = sha256
policy = subject
[authority]
basicConstraints = critical, CA:true
keyUsage = critical, keyCertSign
subjectKeyIdentifier = hash
[server]
extendedKeyUsage = serverAuth
authorityKeyIdentifier = keyid
subjectAltName = DNS:localhost, IP:127.0.0.1, IP:::1
[client]
extendedKeyUsage = clientAuth
authorityKeyIdentifier = keyid
END
: >issued.txt

# Shows what OpenSSL prints only if it fails.
quietly() {
  openssl "$@" 2>openssl.log || { cat openssl.log >&2 && return 1; }
}

# request NAME OPTION...
request() {
  quietly req -config openssl.cnf -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes \
    -subj "/CN=adaptpool test $1" -keyout "$1.key" "${@:2}"
}

# issue NAME AUTHORITY USE [END_DATE]
issue() {
  request "$1" -out request.csr
  quietly ca -config openssl.cnf -batch -notext -cert "$2.crt" -keyfile "$2.key" -extensions "$3" \
    -startdate 20190101000000Z -enddate "${4:-20991231000000Z}" -in request.csr -out "$1.crt"
}

for authority in ca other-ca; do
  request "$authority" -x509 -days 3650 -extensions authority -out "$authority.crt"
done
issue server ca server
issue client ca client
issue expired ca client 20200101000000Z
issue foreign other-ca client
issue other-server other-ca server
