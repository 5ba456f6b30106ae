import pytest

from voice_eval_pipeline.metrics.reply_text import is_unspeakable, repeats_itself


@pytest.mark.parametrize(
    "reply",
    [
        "## विकल्प\nकिस्त भरें",
        "आपकी **किस्त** बाकी है।",
        "Pay **₹4,500** today.",
        "That is *very* urgent.",
        "You can:\n- pay now\n- pay later",
        "1. Pay now\n2. Pay later",
        "See [the form](https://example.com/form).",
        "Say `yes` to go on.",
        "| plan | price |\n|---|---|",
        'जी। {"name": "emi"}',
        "<tool_call>get_emi</tool_call>",
        "<think>She wants her bill.",
        "नमस्ते {{name}} जी",
        "வணக்கம் {பெயர்}",
        "Dear ${customer_name},",
        "Dear [Customer Name],",
        "नमस्ते [ग्राहक का नाम] जी",
    ],
)
def test_markup_and_empty_slots_cannot_be_spoken(reply):
    assert is_unspeakable(reply)


@pytest.mark.parametrize(
    "reply",
    [
        "किस्त ₹4,500 है। क्या आप 5 * 2 नहीं, 10 तारीख़ को भरेंगे?",
        "Dial *121# or *99*1#, and 5*2*3 is 30.",
        "Your card **** **** 1234 or 98****21** is blocked.",
        "Order #42 is due - please pay (by Friday).",
        "-5 degrees, so 3 < 4 and 5 > 2.",
        'One moment. <break time="1s"/> [laughs] Thank you.',
        "Write to first_name_last@example.com.",
    ],
)
def test_symbols_that_people_say_can(reply):
    assert not is_unspeakable(reply)


@pytest.mark.parametrize(
    ("reply", "repeats"),
    [
        ("आपकी किस्त बाकी है। आपकी किस्त बाकी है।", True),
        ("Hello. Your bill is 4.50! your bill is 4.50", True),
        ("Good morning. How can I help? Good morning. How can I help?", True),
        ("your bill is due today your bill is due today", True),
        ("Hello? Hello? Are you there?", False),
        ("Your code is 4 5 2 1. 4 5 2 1. 4 5 2 1.", False),
        ("please note that the code is nine eight seven nine eight seven and keep it safe", False),
        ("Thank you. It is paid. Thank you.", False),
        ("धीरे धीरे बोलिए", False),
        ("", False),
    ],
)
def test_a_sentence_twice_running_is_a_repeat(reply, repeats):
    assert repeats_itself(reply) is repeats
