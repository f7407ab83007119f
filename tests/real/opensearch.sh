#!/usr/bin/env bash
# Usage: opensearch.sh INSTALLED FOLDER PORT TRANSPORT_PORT. Runs OpenSearch on loopback, with its data in FOLDER.
set -euo pipefail
installed=$1 folder=$2 as_user=()
if [ "$(id -u)" = 0 ]; then
  # It refuses to run as root, and nobody may be unable to reach the checkout.
  as_user=(setpriv --reuid=nobody --regid=nogroup --clear-groups)
  "${as_user[@]}" test -r "$installed/libexec" || { cp -a "$installed" "$folder/copy" && installed=$folder/copy; }
fi
home=$installed/libexec/opensearch
mkdir -p "$home/plugins" "$home/extensions" "$folder"/{data,logs,tmp}
cp -r "$home/config" "$folder/config"
sed -i "s#logs/#$folder/logs/#; s#HeapDumpPath=data#HeapDumpPath=$folder/data#" "$folder/config/jvm.options"
chmod -R a+rwX "$folder"/{config,data,logs,tmp}
chmod a+rx "$folder"
export OPENSEARCH_JAVA_HOME=$installed/lib/jvm OPENSEARCH_JAVA_OPTS='-Xms512m -Xmx512m'
export OPENSEARCH_PATH_CONF=$folder/config OPENSEARCH_TMPDIR=$folder/tmp TMPDIR=$folder/tmp
cd "$folder"
exec "${as_user[@]}" "$home/bin/opensearch" -Ediscovery.type=single-node -Enetwork.host=127.0.0.1 -Ehttp.port="$3" \
  -Etransport.port="$4" -Epath.data="$folder/data" -Epath.logs="$folder/logs" \
  -Ecluster.routing.allocation.disk.threshold_enabled=false
