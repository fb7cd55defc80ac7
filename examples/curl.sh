#!/bin/sh
# Enroll a speaker, verify two probes and erase the speaker, with curl and jq. Needs an enroller or admin key.
set -eu
cd "$(dirname "$0")"

call_api() {
    # Pass the key on standard input, so that it does not appear in the process list.
    printf 'Authorization: Bearer %s\n' "$VOXSEAL_API_KEY" | curl --silent --show-error --fail-with-body -H @- "$@"
}

id=$(jq -rn --arg id "example|john" '$id | @uri')
speaker_url=${VOXSEAL_URL:-http://127.0.0.1:8000}/v1/speakers/$id

call_api -F audio=@john/enroll.opus "$speaker_url/enrollments?consent_reference=form-2291"
echo

for probe in john/probe-1.opus cori/probe-1.opus; do
    result=$(call_api -F "audio=@$probe" "$speaker_url/verify")
    # The status is 200 for every verdict, so check the verdict field.
    if [ "$(printf %s "$result" | jq -r .verdict)" = accept ]; then
        echo "$probe: let in"
    else
        echo "$probe: kept out"
    fi
done

call_api -X DELETE "$speaker_url"
