import re
from datetime import datetime, timedelta, timezone
from urllib.parse import parse_qsl, urlsplit

import numpy as np
import pytest
from playwright.sync_api import expect

from tests.api.support import (
    build_auth_headers,
    encode_wav,
    enroll,
    get_speaker_url,
    identify,
    list_items,
    load_wav,
    verify,
)
from tests.console.support import INSECURE_HOST, create_key, get_api_key

MARKUP_TEXT = """<img src=x onerror=alert(1)>"'&amp; ?a=%2F#\\ \u202e+""" + "W" * 70
SILENCE = encode_wav(np.zeros(1600))


def test_session_persists_across_reload_until_sign_out(tab):
    tab.page.goto(f"{tab.root}/console")
    with tab.expect_http_error(401):
        tab.sign_in("wrong")
    tab.expect_text("alert", "unknown or revoked")
    tab.sign_in("“quoted”")
    tab.expect_text("alert", "only ASCII")
    tab.sign_in(f" Bearer {tab.admin_key} ")
    tab.navigate_to("Keys")
    tab.page.reload()
    expect(tab.get_by_role("heading", "Keys")).to_be_visible()
    tab.click_button("Sign out")
    expect(tab.get_by_role("heading", "Sign in")).to_be_visible()
    assert tab.page.evaluate("[sessionStorage.length, localStorage.length, document.cookie]") == [0, 0, ""]
    assert not any(tab.admin_key in url for url in tab.requests)


def test_client_key_can_only_verify_until_revoked(tab, api, john):
    key = create_key(api, "client")
    tab.open_console("keys", key["key"])
    expect(tab.get_by_role("navigation").get_by_role("link")).to_have_text(["Verify"])
    tab.fill_field("Speaker id", "john")
    tab.choose_files("john/probe-1")
    tab.click_button("Verify")
    tab.expect_text("status", "Accepted")
    expect(tab.get_by_role("img")).to_have_count(0)  # neither score nor frames

    api.delete(f"/v1/keys/{key['id']}").raise_for_status()
    tab.choose_files("john/probe-2")
    with tab.expect_http_error(401):
        tab.click_button("Verify")
    expect(tab.get_by_role("heading", "Sign in")).to_be_visible()
    tab.expect_text("alert", "unknown or revoked")
    assert tab.page.evaluate("sessionStorage.length") == 0


def test_enroller_key_can_look_up_and_erase_but_not_list(tab, api, john):
    tab.open_console("speakers", create_key(api, "enroller")["key"])
    expect(tab.get_by_role("navigation").get_by_role("link")).to_have_text(["Enroll", "Verify", "Speakers"])
    tab.fill_field("Speaker id", "..")
    tab.click_button("Look up")
    tab.expect_text("alert", "can't be")
    tab.fill_field("Speaker id", "😀" * 257)
    tab.click_button("Look up")
    tab.expect_text("alert", "at most 256 characters")
    tab.fill_field("Speaker id", "😀" * 256)
    tab.click_button("Look up")
    tab.expect_text("alert", "No speaker has this id")
    tab.fill_field("Speaker id", "john ")
    assert "space" in tab.get_by_role("textbox").evaluate("(input) => input.validationMessage")
    tab.fill_field("Speaker id", "john")
    tab.click_button("Look up")
    tab.click_button("Erase")
    tab.click_dialog_button("Cancel")
    expect(tab.get_by_role("button", "Unlock")).to_have_count(0)
    assert api.get(get_speaker_url("john")).status_code == 200
    tab.click_button("Erase")
    tab.click_dialog_button("Erase")
    receipt = tab.get_by_role("textbox", "Erasure receipt").input_value()
    assert (api.get(get_speaker_url("john")).status_code, list_items(api, "/v1/erasures")[-1]["receipt"]) == (
        404,
        receipt,
    )


def test_enrollment_accumulates_files_and_microphone_audio(tab, api):
    tab.open_console("enroll")
    tab.fill_field("Speaker id", "john")
    tab.fill_field("Consent reference", "form-2291")
    tab.choose_files("john/probe-1", "john/probe-2")
    tab.click_button("Enroll")
    shown = tab.get_by_role("heading", re.compile("still needed")).inner_text()
    assert float(shown.split()[0]) == pytest.approx(
        api.get(get_speaker_url("john")).json()["remaining_speech_seconds"], abs=0.1
    )

    tab.record_audio(3)
    expect(tab.get_by_role("meter")).to_have_attribute("aria-valuenow", re.compile(r"[3-9]\d"))
    expect(tab.page.get_by_text("That should be enough")).to_be_visible()
    settings = tab.page.evaluate("tracks[0].getSettings()")
    assert [settings[name] for name in ("echoCancellation", "noiseSuppression", "autoGainControl")] == [False] * 3
    tab.click_button("Stop")
    tab.click_button("Enroll")
    expect(tab.get_by_role("heading", "Enrolled")).to_be_visible()
    speaker = api.get(get_speaker_url("john")).json()
    assert (speaker["status"], speaker["consent_reference"], tab.get_track_states()) == (
        "enrolled",
        "form-2291",
        ["ended"],
    )


def test_rejected_clip_is_retained_and_replace_requires_confirmation(tab, api, john):
    tab.open_console("enroll?speaker=john")
    expect(tab.get_by_role("heading", "Enrolled")).to_be_visible()
    tab.choose_files("cori/probe-1")
    with tab.expect_http_error(409):
        tab.click_button("Enroll")
    tab.expect_text("alert", re.compile("not the voice enrolled[^?=]*lock the speaker"))
    tab.click_button("Enroll")
    tab.expect_text("alert", "would count toward a lock")
    assert len([url for url in tab.requests if "/enrollments" in url]) == 1
    tab.page.get_by_text("More options").click()
    tab.get_by_role("checkbox", "Replace the earlier recordings").check()
    tab.click_button("Enroll")
    tab.click_dialog_button("Cancel")
    assert api.get(get_speaker_url("john")).json()["status"] == "enrolled"
    tab.click_button("Enroll")
    tab.click_dialog_button("Replace")
    tab.expect_text("status", "still needed")
    expect(tab.get_by_role("checkbox", "Replace the earlier recordings")).not_to_be_checked()


def test_verification_displays_evidence_from_response(tab, john):
    tab.open_console("verify?speaker=john")
    tab.record_audio(4)
    with tab.page.expect_response("**/verify?*") as response:
        tab.click_button("Verify")
    result = response.value.json()
    tab.expect_text("status", "The voice matches john.")
    expect(tab.get_by_role("img", re.compile(f"^Score {result['score']:.2f}"))).to_be_visible()
    expect(tab.get_description("Decided by")).to_have_text(
        {"gmm": "Gaussian mixtures", "network": "Neural network"}[result["stage"]]
    )
    path_data = {kind: tab.page.locator(f"path.{kind}").get_attribute("d") for kind in ("speech", "for", "against")}
    frames = {kind: [int(x) for x in re.findall(r"M(\d+)", data)] for kind, data in path_data.items()}
    speech, votes = np.array(result["timeline"]["speech"]), np.array(result["timeline"]["votes"])
    expected = {"speech": speech, "for": votes > 0, "against": votes < 0}
    assert frames == {kind: np.flatnonzero(mask).tolist() for kind, mask in expected.items()}
    assert (get_marker_zone(tab), tab.get_track_states()) == ("Accept", ["ended"])

    tab.choose_files("cori/probe-1")
    tab.click_button("Verify")
    tab.expect_text("status", "The voice does not match john.")
    assert get_marker_zone(tab) == "Reject"


def get_marker_zone(tab):
    marker = tab.page.locator(".marker").bounding_box()
    middle = marker["x"] + marker["width"] / 2
    return [zone.inner_text() for zone in tab.page.locator(".zone").all() if zone.bounding_box()["x"] <= middle][-1]


def test_unscorable_audio_displays_reason(tab, api, john, tmp_path):
    (text := tmp_path / "notes.wav").write_text("not audio")
    (silence := tmp_path / "silence.wav").write_bytes(SILENCE)
    tab.open_console("verify?speaker=john")
    tab.click_button("Verify")
    tab.expect_text("alert", "no audio yet")
    tab.choose_files(text)
    with tab.expect_http_error(415):
        tab.click_button("Verify")
    tab.expect_text("alert", "This file is not audio in a known format")
    text.unlink()
    tab.click_button("Verify")
    tab.expect_text("alert", "“notes.wav” is a folder, or has changed")
    with text.open("wb") as huge:
        huge.truncate(51 * 2**20)
    tab.choose_files(text)
    with tab.expect_http_error(413):
        tab.click_button("Verify")
    tab.expect_text("alert", "over 50 MB")
    tab.choose_files(silence)
    tab.click_button("Verify")
    tab.expect_text("status", "No speech")
    expect(tab.get_by_role("img", re.compile("^(Score|Votes)"))).to_have_count(0)


def test_edit_aborts_pending_verification_and_duplicate_submit_is_ignored(tab, api, john):
    enroll(api, "cori", load_wav("cori", "enroll")).raise_for_status()
    tab.open_console("verify?speaker=john")
    tab.choose_files("john/probe-1")
    with tab.delay_first_request("**/verify?*"):
        tab.click_button("Verify")
        tab.get_by_role("textbox", "Speaker id").press("Enter")
        with tab.page.expect_event("requestfailed"):  # aborted, so its accept is never displayed
            tab.fill_field("Speaker id", "cori")
        tab.get_by_role("button", "Verify").dblclick()
        tab.expect_text("status", "does not match cori")
    tab.click_button("Verify")
    tab.expect_text("alert", "has been answered")
    tab.expect_text("status", "does not match cori")
    assert len([url for url in tab.requests if "/verify?" in url]) == 2
    tab.fill_field("Speaker id", "john")
    expect(tab.get_by_role("heading", "Rejected")).to_have_count(0)


def test_microphone_is_released_on_navigation_and_reports_errors(tab):
    tab.open_console("verify")
    for leave in lambda: tab.navigate_to("Enroll"), lambda: tab.click_button("Sign out"):
        tab.record_audio(0)
        leave()
        tab.page.wait_for_function("() => tracks.every((track) => track.readyState === 'ended')")

    tab.sign_in(tab.admin_key)
    tab.page.context.clear_permissions()
    tab.click_button("Record")
    tab.expect_text("alert", "Permission to use the microphone was denied")
    tab.page.evaluate(
        "() => { navigator.mediaDevices.getUserMedia = () => { throw new DOMException('', 'NotFoundError') } }"
    )
    tab.click_button("Record")
    tab.expect_text("alert", "No microphone was found")


def test_microphone_reports_insecure_context(tab):
    tab.root = tab.root.replace("127.0.0.1", INSECURE_HOST)
    tab.open_console("verify")
    tab.click_button("Record")
    tab.expect_text("alert", "only over HTTPS or on localhost")


def test_identification_matches_only_searched_speakers(tab, api, john):
    enroll(api, "cori", load_wav("cori", "enroll")).raise_for_status()
    tab.open_console("identify")
    tab.choose_files("cori/probe-1")
    tab.click_button("Identify")
    tab.expect_text("status", "The voice matches cori.")
    expect(tab.get_by_role("table", "Candidates").get_by_role("link")).to_have_text(["cori", "john"])
    tab.fill_field("Search among", " john \n\n")
    tab.click_button("Identify")
    tab.expect_text("status", "matches none")
    expect(tab.get_description("Searched")).to_have_text("1 speaker")


def test_admin_unlocks_speaker_and_deletes_enrollment(tab, api, john):
    while verify(api, "john", load_wav("cori")).status_code != 429:
        pass
    tab.open_console("speakers")
    tab.get_by_role("link", "john").click()
    tab.click_button("Unlock")
    tab.expect_text("status", "Unlocked")
    assert verify(api, "john", load_wav()).json()["verdict"] == "accept"
    tab.click_button("Drop")
    tab.expect_text("dialog", "can no longer be verified")
    tab.click_dialog_button("Drop")
    tab.expect_text("status", "can no longer be verified")
    expect(tab.get_description("Status")).to_have_text("Needs 10.0 s")
    tab.expect_text("status", "no recordings")


def test_audit_log_paginates_and_filters(tab, api, john):
    for number in range(21):
        verify(api, "john", SILENCE, reference=f"call-{number}").raise_for_status()
    verify(api, "john", load_wav(), reference="login").raise_for_status()
    tab.open_console("audit?speaker=john")
    tab.expect_row_count(20)
    tab.click_button("Next")
    expect(tab.get_by_role("cell", re.compile("^call-"))).to_have_text(["call-1", "call-0"])
    tab.click_button("Previous")
    tab.expect_row_count(20)

    with (
        tab.page.expect_request_finished(lambda request: "verdict=reject" in request.url),
        tab.delay_first_request("**/v1/**"),
    ):
        for verdict in "Rejected", "Accepted":
            tab.get_by_role("combobox", "Verdict").select_option(label=verdict)
            tab.click_button("Filter")
        tab.expect_row_count(1)
    tab.click_button("Details")  # the stale, empty response has not replaced the row
    expect(tab.get_description("Reference")).to_have_text("login")
    tab.click_dialog_button("Close")

    next_hour_in_tokyo = f"{datetime.now(timezone(timedelta(hours=9))) + timedelta(hours=1):%Y-%m-%dT%H:%M}"
    for bounds, rows in ({"From": next_hour_in_tokyo}, 0), ({"From": "", "Before": next_hour_in_tokyo}, 1):
        for label, time in bounds.items():
            tab.fill_field(label, time)
        tab.click_button("Filter")
        tab.expect_row_count(rows)


def test_key_is_displayed_once_and_can_be_revoked(tab, api):
    tab.open_console("keys")
    tab.fill_field("Name", "login-page")
    tab.get_by_role("combobox", "Role").select_option("enroller")
    tab.click_button("Create key")
    secret = tab.get_by_role("textbox", "New key").input_value()
    assert api.get("/console/session", headers=build_auth_headers(secret)).json()["role"] == "enroller"
    tab.click_dialog_button("Close")
    tab.expect_row_count(2)
    assert secret not in tab.page.content()
    tab.click_button("Revoke login-page")
    tab.click_dialog_button("Revoke")
    tab.expect_row_count(1)
    assert api.get("/console/session", headers=build_auth_headers(secret)).status_code == 401


def test_enroll_verify_and_erase_by_keyboard(tab, api):
    keyboard = tab.page.keyboard

    def operate_control(role, name, text=None):
        tab.focus_with_tab_key(tab.get_by_role(role, name))
        if text:
            keyboard.type(text)
        else:
            keyboard.press("Enter")

    def choose_file(button, file):
        with tab.page.expect_file_chooser() as chooser:
            operate_control("button", button)
        chooser.value.set_files({"name": "clip.wav", "mimeType": "audio/wav", "buffer": file})

    tab.page.goto(f"{tab.root}/console/")
    expect(tab.page.get_by_label("Key")).to_be_focused()
    keyboard.type(f"{tab.admin_key}\n")
    operate_control("textbox", "Speaker id", "john")
    choose_file("Choose files", load_wav("john", "enroll"))
    operate_control("button", "Enroll")
    operate_control("link", "Verify this speaker")
    expect(tab.get_by_role("heading", "Verify")).to_be_focused()
    choose_file("Choose a file", load_wav())
    operate_control("button", "Verify")
    tab.expect_text("status", "Accepted")
    expect(tab.get_by_role("button", "Verify")).to_be_focused()
    operate_control("link", "Speakers")
    operate_control("link", "john")
    operate_control("button", "Erase")
    expect(tab.get_by_role("button", "Cancel")).to_be_focused()
    keyboard.press("Escape")
    expect(tab.get_by_role("button", "Erase")).to_be_enabled()
    for key in "Enter", "Tab", "Enter":
        keyboard.press(key)
    expect(tab.get_by_role("textbox", "Erasure receipt")).to_be_focused()
    assert list_items(api, "/v1/speakers") == []


def test_markup_is_escaped_and_fits_phone_width(tab, api):
    def assert_escaped(role, times=1):
        expect(tab.get_by_role(role).filter(has_text=MARKUP_TEXT)).to_have_count(times)
        assert (tab.measure_overflow(), tab.page.locator("img[src=x]").count()) == (0, 0)

    tab.page.set_viewport_size({"width": 320, "height": 640})
    tab.open_console("enroll", create_key(api, "admin", MARKUP_TEXT)["key"])
    tab.fill_field("Speaker id", MARKUP_TEXT)
    tab.fill_field("Consent reference", MARKUP_TEXT)
    tab.choose_files("john/enroll")
    tab.click_button("Enroll")
    assert_escaped("status", 2)
    speaker = api.patch(get_speaker_url(MARKUP_TEXT), json={"metadata": {"<b>": "</pre><img src=x>"}}).json()
    assert (speaker["id"], speaker["consent_reference"]) == (MARKUP_TEXT, MARKUP_TEXT)

    tab.get_by_role("link", "Verify this speaker").click()
    expect(tab.get_by_role("heading", "Verify")).to_be_visible()
    tab.page.get_by_text("More options").click()
    tab.fill_field("Reference", MARKUP_TEXT)
    tab.choose_files("john/probe-1")
    tab.click_button("Verify")
    assert_escaped("status")
    assert_escaped("definition")
    tab.navigate_to("Keys")
    assert_escaped("cell")
    tab.navigate_to("Audit log")
    assert_escaped("cell", 3)
    tab.get_by_role("button", "Details").first.click()
    assert_escaped("dialog")
    tab.click_dialog_button("Close")
    tab.navigate_to("Speakers")
    assert_escaped("cell", 2)
    tab.get_by_role("table").get_by_role("link").click()
    expect(tab.get_description("Metadata")).to_contain_text('"<b>": "</pre><img src=x>"')
    assert_escaped("heading")
    tab.click_button("Erase")
    assert_escaped("dialog")
    tab.click_dialog_button("Erase")
    tab.expect_text("status", "Erased")
    assert list_items(api, "/v1/speakers") == []


@pytest.mark.parametrize("gateway", ["keeps", "strips"])
def test_console_works_under_path_prefix(tab, prefixed_api, gateway):
    origin = str(prefixed_api.base_url).rstrip("/")
    tab.root = f"{origin}/api/voice"
    if gateway == "strips":
        tab.page.route("**", lambda route: route.continue_(url=route.request.url.replace(tab.root, origin)))
    tab.open_console("enroll", get_api_key(prefixed_api))
    tab.fill_field("Speaker id", gateway)
    tab.choose_files("john/probe-1")
    tab.click_button("Enroll")
    tab.expect_text("status", "still needed")
    assert prefixed_api.get(get_speaker_url(gateway)).json()["status"] == "enrolling"


def use_phone_and_keyboard(tab):
    tab.page.set_viewport_size({"width": 360, "height": 560})
    tab.is_keyboard_only = True


def open_more_options(tab):
    tab.activate_control(tab.page.get_by_text("More options"))


def test_enrollment_appends_files_reports_duplicates_and_clears_fields_for_next_id(tab, api):
    use_phone_and_keyboard(tab)
    tab.open_console("enroll")
    tab.fill_field("Speaker id", "auth0|42")
    tab.fill_field("Consent reference", "form-2291")
    open_more_options(tab)
    tab.fill_field("Channel", "0")
    for name in "john/probe-1", "cori/probe-1", "john/probe-1":
        tab.choose_files(name)
    expect(tab.get_by_role("listitem")).to_have_count(3)
    tab.activate_control(tab.get_by_role("listitem").nth(1).get_by_role("button", name="Remove"))
    tab.click_button("Enroll")
    tab.expect_text("status", re.compile(r"Added [\d.]+ s of speech to auth0\|42\. Ignored 1 duplicate recording\."))
    tab.choose_files("john/probe-1")
    tab.click_button("Enroll")
    expect(tab.get_by_role("status").filter(has_text="Nothing was added")).to_be_in_viewport(ratio=1)

    tab.fill_field("Speaker id", "+4712345678")
    expect(tab.page.get_by_text("New speaker.", exact=True)).to_be_visible()
    for label in "Consent reference", "Channel":
        tab.expect_value(label, "")
    tab.fill_field("Speaker id", "auth0|42")
    expect(tab.page.get_by_text("Existing speaker.")).to_be_visible()
    assert [speaker["consent_reference"] for speaker in list_items(api, "/v1/speakers")] == ["form-2291"]


def test_takes_are_appended_and_replace_counts_from_zero(tab, api, john):
    use_phone_and_keyboard(tab)
    tab.open_console("enroll?speaker=john")
    expect(tab.get_by_role("heading", "Enrolled")).to_be_visible()
    open_more_options(tab)
    tab.activate_control(tab.get_by_role("checkbox", "Replace the earlier recordings"), "Space")
    expect(tab.get_by_role("heading", "10.0 s of speech needed")).to_be_visible()
    for take_count in 1, 2:
        tab.click_button("Record")
        expect(tab.get_by_role("timer")).to_be_visible()
        tab.page.wait_for_timeout(400)  # the duration of the take
        tab.click_button("Stop")
        expect(tab.get_by_role("listitem")).to_have_count(take_count)
    tab.click_button("Enroll")
    tab.expect_text("dialog", re.compile("10 s of new speech are needed.*no longer be verified.*s to go"))
    tab.click_dialog_button("Cancel")
    assert api.get(get_speaker_url("john")).json()["status"] == "enrolled"


def test_submitting_before_lookup_confirms_existing_speaker(tab, john):
    tab.open_console("enroll")
    tab.choose_files("john/probe-1")
    with tab.delay_first_request("**/v1/speakers/john"):
        with tab.page.expect_request("**/v1/speakers/john"):
            tab.fill_field("Speaker id", "john")
        tab.page.keyboard.press("Enter")
        tab.expect_text("dialog", "This id already exists")
    tab.click_dialog_button("Cancel")
    assert not any("/enrollments" in url for url in tab.requests)


def test_verification_errors_are_in_viewport_and_reference_is_cleared_for_next_id(tab, john):
    use_phone_and_keyboard(tab)
    tab.open_console("verify?speaker=john")
    tab.choose_files("john/probe-1")
    tab.choose_files("john/probe-2")
    expect(tab.get_by_role("group", "Audio")).to_contain_text("This replaces probe-1.opus")
    open_more_options(tab)
    tab.fill_field("Reference", "x" * 257)
    tab.fill_field("Speaker id", "john")  # scrolls to the top of the form
    with tab.expect_http_error(422):
        tab.page.keyboard.press("Enter")
    error = tab.get_by_role("alert").filter(has_text="256")
    expect(error).to_have_text("The reference should have at most 256 characters.")
    expect(error).to_be_in_viewport(ratio=1)
    tab.fill_field("Speaker id", "cori")
    tab.expect_value("Reference", "")


def test_audit_filter_and_page_survive_reload_and_back(tab, api, john):
    enroll(api, "+4712345678", load_wav("cori", "enroll")).raise_for_status()
    for number in range(21):
        verify(api, "+4712345678", SILENCE, reference=f"call-{number}").raise_for_status()
    verify(api, "john", SILENCE).raise_for_status()

    def assert_second_page():
        expect(tab.get_by_role("cell", re.compile("^call-"))).to_have_text(["call-0"])
        tab.expect_value("Speaker id", "+4712345678")
        tab.expect_value("Verdict", "undecided")
        expect(tab.page.get_by_text("Page 2")).to_be_visible()

    tab.open_console("audit?speaker=john&verdict=undecided&since=malformed")
    tab.fill_field("Speaker id", "+4712345678")
    tab.click_button("Filter")
    tab.expect_row_count(20)
    tab.click_button("Next")
    assert_second_page()
    tab.page.reload()
    assert_second_page()
    tab.activate_control(tab.get_by_role("link", "+4712345678"))
    expect(tab.get_by_role("heading", "+4712345678")).to_be_visible()
    tab.page.go_back()
    assert_second_page()
    tab.page.go_back()
    tab.expect_row_count(20)


def test_typed_ids_survive_reload_and_back(tab):
    tab.open_console("verify")
    cases = [
        ("Enroll", "Speaker id", "张伟"),
        ("Verify", "Speaker id", "+4712345678 <b>x</b> auth0|42"),
        ("Identify", "Search among", "auth0|42\n张伟"),
    ]
    for title, label, text in cases:
        tab.navigate_to(title)
        tab.fill_field(label, text)
    tab.page.reload()
    for title, label, text in reversed(cases):
        expect(tab.get_by_role("heading", title)).to_be_visible()
        tab.expect_value(label, text)
        tab.page.go_back()


def test_speaker_search_scans_all_pages_and_back_restores_position(tab, api, john):
    # Mocked, because a search only crosses API pages with over 1,000 speakers.
    template = api.get(get_speaker_url("john")).json()
    speakers = [{**template, "id": f"张伟-A{index}" if index % 40 == 0 else f"x{index}"} for index in range(1500)]

    def serve_speakers(route):
        query = dict(parse_qsl(urlsplit(route.request.url).query))
        end = (start := int(query.get("cursor", 0))) + int(query["limit"])
        route.fulfill(json={"items": speakers[start:end], "next_cursor": str(end) if end < len(speakers) else None})

    tab.page.route("**/v1/speakers?*", serve_speakers)
    use_phone_and_keyboard(tab)
    tab.open_console("speakers")
    links = tab.get_by_role("table").get_by_role("link")
    tab.fill_field("Speaker id", "伟-a")
    tab.click_button("Look up")
    expect(links).to_have_text([f"张伟-A{index}" for index in range(0, 800, 40)])
    tab.click_button("Next")
    expect(links).to_have_text([f"张伟-A{index}" for index in range(800, 1500, 40)])

    tab.activate_control(link := tab.get_by_role("link", "张伟-A1400"))
    expect(tab.get_by_role("link", "Back to speakers")).to_have_attribute("href", re.compile("search=.*cursors="))
    tab.page.go_back()
    expect(link).to_be_focused()
    expect(link).to_be_in_viewport()
    tab.fill_field("Speaker id", "x1499")
    tab.click_button("Search")
    expect(links).to_have_text(["x1499"])


def test_locked_until_is_displayed_until_unlock(tab, api, john):
    speaker = {**api.get(get_speaker_url("john")).json(), "locked_until": "2030-01-02T03:04:05Z"}
    tab.page.route("**/v1/speakers?*", lambda route: route.fulfill(json={"items": [speaker], "next_cursor": None}))
    tab.page.route("**/v1/speakers/john", lambda route: route.fulfill(json=speaker), times=2)
    tab.open_console("enroll?speaker=john")
    tab.expect_text("status", "Locked until Jan 2, 2030, 12:04:05")
    tab.navigate_to("Speakers")
    tab.expect_text("cell", "Enrolled Locked")
    tab.get_by_role("link", "john").click()
    expect(tab.get_description("Status")).to_have_text("Enrolled Locked")
    tab.click_button("Unlock")
    expect(tab.get_description("Status")).to_have_text("Enrolled")


def test_double_click_does_not_confirm(tab, api, john):
    create_key(api, "client")
    mouse = tab.page.mouse
    tab.open_console("speakers?speaker=john")
    for opener, confirmation in ("Erase", "Erase"), ("Revoke a key", "Revoke"):
        tab.click_button(opener)
        # Where the button appears depends on the layout, so the second click is sent to its position.
        box = tab.get_by_role("dialog").get_by_role("button", name=confirmation).bounding_box()
        mouse.move(box["x"] + box["width"] / 2, box["y"] + box["height"] / 2)
        mouse.down(click_count=2)
        mouse.up(click_count=2)
        expect(tab.get_by_role("button", "Cancel")).to_be_focused()
        tab.click_dialog_button("Cancel")
        tab.navigate_to("Keys")
    assert (len(list_items(api, "/v1/speakers")), len(list_items(api, "/v1/keys"))) == (1, 2)


def test_new_key_stays_open_and_names_are_unique(tab, api):
    use_phone_and_keyboard(tab)
    tab.open_console("verify")
    tab.navigate_to("Keys")
    tab.fill_field("Name", " login-page ")
    tab.page.keyboard.press("Enter")
    expect(tab.get_by_role("textbox", "New key")).to_be_focused()
    for key in "Enter", "Space", "Escape", "Escape":
        tab.page.keyboard.press(key)
    tab.page.go_back()
    expect(tab.page).to_have_title("Verify · voxseal")
    expect(tab.get_by_role("textbox", "New key")).to_be_visible()
    tab.click_dialog_button("Close")

    tab.navigate_to("Keys")
    for name, message in ("  ", "blank"), ("Login-Page", "“login-page” already exists"):
        tab.fill_field("Name", name)
        tab.click_button("Create key")
        tab.expect_text("alert", message)
    assert [key["name"] for key in list_items(api, "/v1/keys") if not key["built_in"]] == ["login-page"]


def test_reload_during_outage_keeps_session_and_offers_retry(tab, john):
    use_phone_and_keyboard(tab)
    tab.open_console("speakers?speaker=john")
    expect(tab.get_description("Status")).to_be_visible()
    for pattern in "**/console/session", "**/v1/speakers/john":
        tab.page.route(pattern, lambda route: route.fulfill(status=503), times=1)
    with tab.expect_http_error(503):
        tab.page.reload()
    expect(tab.page.get_by_text("You are still signed in.")).to_be_visible()
    with tab.expect_http_error(503):
        tab.click_button("Try again")
    expect(tab.get_by_role("heading", "john")).to_be_visible()
    tab.click_button("Try again")
    expect(tab.get_description("Status")).to_have_text("Enrolled")


def test_repeated_identification_names_speaker_and_cause(tab, prefixed_api):
    enroll(prefixed_api, "<b>x<b>", load_wav("cori", "enroll")).raise_for_status()
    assert identify(prefixed_api, load_wav("cori", "probe-1")).json()["verdict"] == "accept"
    tab.root = f"{str(prefixed_api.base_url).rstrip('/')}/api/voice"
    tab.open_console("identify", get_api_key(prefixed_api))
    tab.choose_files("cori/probe-1")
    tab.click_button("Identify")
    tab.expect_text("status", "closest to <b>x<b>, but this audio has already been used")
