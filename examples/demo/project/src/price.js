const TAX_PERCENT = 0;

export const withTax = (cents) => Math.round(cents * (1 + TAX_PERCENT / 100));
