#!/bin/sh
# Builds static binaries, and Debian packages where dpkg-deb is at hand, into dist/.
# TARGETS narrows the list, as in TARGETS=linux-amd64.
set -eu
version=$1
cd "$(dirname "$0")/.."
rm -rf dist
umask 022

for target in ${TARGETS:-linux-amd64 linux-arm64 darwin-amd64 darwin-arm64}; do
	os=${target%-*} arch=${target#*-}
	CGO_ENABLED=0 GOOS=$os GOARCH=$arch go build -ldflags "-s -w -X main.release=$version" -trimpath -o "dist/cdcd-$target" ./cmd/cdcd
	[ "$os" = linux ] && command -v dpkg-deb >/dev/null || continue

	root=dist/root
	install -D "dist/cdcd-$target" $root/usr/bin/cdcd
	install -Dm644 packaging/cdcd.service $root/lib/systemd/system/cdcd.service
	install -Dm644 -t $root/usr/share/doc/cdcd/configs configs/*
	install -Dm644 -t $root/usr/share/doc/cdcd/docs docs/*
	install -m644 -t $root/usr/share/doc/cdcd README.md CHANGELOG.md LICENSE
	install -d $root/etc/cdcd $root/usr/share/bash-completion/completions
	go run ./cmd/cdcd completion bash >$root/usr/share/bash-completion/completions/cdcd
	install -D -t $root/DEBIAN packaging/postinst packaging/prerm
	cat >$root/DEBIAN/control <<-END
		Package: cdcd
		Version: $version
		Architecture: $arch
		Maintainer: The cdcd maintainers
		Section: database
		Priority: optional
		Description: day-by-day history of MySQL tables in PostgreSQL
		 Follows a MySQL binlog and keeps zipper tables (SCD type 2) current.
	END
	dpkg-deb --root-owner-group -Zgzip --build $root "dist/cdcd_${version}_$arch.deb"
	rm -r $root
done
(cd dist && shasum -a 256 cdcd* >SHA256SUMS)
