import re

import pytest

from context_broker.core.secrets import redact

BODY = "A1b2C3d4E5f6G7h8I9j0K1l2"


@pytest.mark.parametrize(
    "template",
    [
        "use sk-proj-{} now",
        "use ghp_{} now",
        "use xoxb-{} now",
        "use eyJhbGciOiJIUzI1NiJ9.{}.c2lnbmF0dXJl now",
        "use\n-----BEGIN RSA PRIVATE KEY-----\n{}\n-----END RSA PRIVATE KEY----- now",
        "use mongodb+srv://app:{}@cluster now",
        "use Authorization: Bearer {} now",
        'use {{"api_key": "{}"}} now',
        "use it, my password is {} now",
        "use AWS_SECRET_ACCESS_KEY={} now",
    ],
)
def test_a_secret_goes_and_the_words_around_it_stay(template):
    redacted = redact(template.format(BODY))
    assert BODY not in redacted
    assert redacted.startswith("use")
    assert redacted.endswith(" now")


@pytest.mark.parametrize(
    "text",
    [
        "The secret is patience.",
        "See https://example.org:8080/docs or write to ana@example.org",
        "a risk-assessment-for-the-whole-year",
        "max_tokens: 4096",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    ("text", "secret"),
    [
        ("password=plum-tree-gate", "plum-tree-gate"),
        ("DB_PASS=letmein ./run", "letmein"),
        ("user: ana\nPassword: swordfish\nhost: db", "swordfish"),
        ("**Password:** swordfish", "swordfish"),
        ('{"passphrase": "four plain words here"}', "four plain words here"),
        ('{\\"password\\": \\"opensesame\\"}', "opensesame"),
        ("My password is plum-tree-gate.", "plum-tree-gate"),
        ("The password for the router is BlueHeron, I think", "BlueHeron"),
        ("my password is 'marmalade'", "marmalade"),
        ("The passcode is 4821", "4821"),
        ("Server=db;Pwd=a;b,c", "a;b,c"),
        ("password=$uper5ecret", "$uper5ecret"),
        ("password=secret", "secret"),
        ('password="never-closed and so on', "never-closed"),
        ("client_secret: plum-tree-gate", "plum-tree-gate"),
        ("the token is 9f8e7d6c5b", "9f8e7d6c5b"),
    ],
)
def test_a_labelled_value_goes_whatever_it_is_made_of(text, secret):
    assert redact(text) == text.replace(secret, "[redacted]") == redact(redact(text))


@pytest.mark.parametrize(
    "text",
    [
        "the last token is 200019",
        "eos_token=50256, pad_token: 1000000",
        "My password is incorrect, and the old password was case-sensitive.",
        "The secret is slow-roasting.",
        "The token is expired; the API key is missing.",
        "Password: choose a long one",
        "def login(password: str, token: Token): ...",
        "password = os.environ['DB'] or form.password",
        "connect(password=password)",
        "password: ${DB_PASSWORD}",
        "PWD=/home/ana",
        "if password == other:",
    ],
)
def test_a_sentence_or_code_about_secrets_is_left_alone(text):
    assert redact(text) == text


@pytest.mark.parametrize(
    "told",
    [
        "Mein Passwort ist <Tanne42!x>. Merk dir das",
        "Das WLAN-Passwort für das Büro lautet <blau-ente-tor>, danke",
        "Mein Passwort ist jetzt <Tanne42>",
        "Kennwort: <sonnenblume>",
        "Mein Passwort ist „<drei kleine Worte>“",
        "Mi contraseña es <Gato_Azul>",
        "MI CONTRASEÑA DEL BANCO ES <gato2024>",
        "Mon mot de passe, c'est <chat4ever>",
        "Mot de passe : <tournesol>",
        "A minha senha é <praia#sol>",
        "La mia password è <Gatto77>",
        "Mijn wachtwoord is <fiets123>",
        "Moje hasło to <Kot12345>",
        "Şifrem <kedi1234>",
        "Kata sandi saya adalah <kucing99>",
        "Mật khẩu của tôi là <meo12345>",
        "Мой пароль — <sunflower>",
        "мой пароль от почты: <Кошка2020>",
        "كلمة المرور هي <qamar123>",
        "मेरा पासवर्ड <Chand@123> है",
        "mera password <Chand@123> hai",
        "我的密码是<hunter2>，请记住",
        "我的wifi密码是<sunflower>。",
        "密码<884213>别忘了",
        "私のパスワードは<sakura99>です",
        "제 비밀번호는 <bada1234>입니다",
        "รหัสผ่านของฉันคือ<maew1234>",
        "My PIN is <4821>.",
        "the pin for my card is <482193>",
        "The PIN for this card is now <4821>",
        "The PIN on this card is <1987>",
        "Das Passwort für Office365 ist <Tanne42>",
        "Meine PIN lautet <0042>",
        "пин-код <7781>",
        "暗証番号は<４８２１>です",
        "Pay with <4242 4242 4242 4242> 12/29",
        "Pay with <4242 4242 4242 4242 123>",
        "<5555-5555-5555-4444>, <2223003122003222>.",
        "card #<4000056655665556>, Passwort ist <P@ss.word1>",
        "Amex <3782 822463 10005> or <30569309025904>",
        "卡号<6205500000000000004>谢谢",
        '{"card_number": "<4000056655665556>"}',
    ],
)
def test_passwords_in_other_languages_pins_and_cards_go(told):
    redacted = redact(re.sub("[<>]", "", told))
    assert redacted == re.sub("<.*?>", "[redacted]", told) == redact(redacted)


@pytest.mark.parametrize(
    "text",
    [
        "I forgot my password",
        "Reset the password on Windows11, and the password length is 1024",
        "mein Passwort ist zu kurz",
        "Mein Passwort ist seit 2023 unverändert, das Passwort ist 12-stellig.",
        "Passwort für ana@example.org vergessen. Der Server ist web01.",
        "Passwort zurücksetzen: https://example.org/reset2",
        "Passwort: Bitte wählen Sie eines",
        "Mi contraseña es demasiado débil",
        "Mon mot de passe est peut-être expiré",
        "A resenha é Top10",
        "Мой пароль был слишком простым",
        "मेरा पासवर्ड गलत है",
        "我的密码是不是太短了？密码是8-16位",
        "パスワードは2024年に変更しました",
        "Pin numpy to 2024, pin 1234 is free, and ping is 1200",
        "The shopping total is 4821",
        "4242 4242 4242 4241",
        "Order 4242424242424242, #4000056655665556, traceId=5555555555554444",
        "at 1700000000000004 or 20240101123000, call +4915123456789012",
        "0.4242424242424242 and 42424242-4242-4242-4242-424242424242",
        "DE89 4242 4242 4242 4242 00 and 9400 4242 4242 4242 4242",
    ],
)
def test_talk_of_passwords_and_other_numbers_stay(text):
    assert redact(text) == text
